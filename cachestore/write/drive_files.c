/* Places, lists and removes a dataset's files across the drives of its cache. */
#include "cachestore/write/drive_files.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

#include "cachestore/host/base/format.h"
#include "cachestore/util/fs.h"
#include "cachestore/write/min_free.h"

unsigned cs_drive_choose(const struct cs_dataset *dataset, uint64_t turn, uint64_t bytes)
{
	const unsigned count = dataset->cache->drive_count;
	const struct cs_min_free min_free = cs_min_free_of(&dataset->definition);
	int64_t most = INT64_MIN, spare;
	char path[CS_PATH_MAX];
	unsigned best = 0;

	for (unsigned attempt = 0; count > 1 && attempt < count && most < (int64_t)bytes;
	     attempt++) {
		const unsigned drive = cs_drive_at(dataset, turn, attempt);

		cs_drive_path(path, dataset, drive, CS_DIR_PACKS, "");
		if (access(path, W_OK) == 0 && cs_min_free_headroom(path, min_free, &spare) == 0 &&
		    spare > most) {
			most = spare;
			best = drive;
		}
	}
	return best;
}

struct tour {
	char dir[CS_PATH_MAX];
	int (*visit)(const char *path, const char *name, void *arg);
	void *arg;
};

static int visit_name(const char *name, void *arg)
{
	const struct tour *tour = arg;
	char path[CS_PATH_MAX];

	return tour->visit(cs_path(path, "%s/%s", tour->dir, name), name, tour->arg);
}

int cs_drive_each(const struct cs_dataset *dataset, const char *dir,
		  int (*visit)(const char *path, const char *name, void *arg), void *arg)
{
	struct tour tour = { .visit = visit, .arg = arg };
	int rc = 0;

	for (unsigned drive = 0; rc == 0 && drive < dataset->cache->drive_count; drive++)
		if (access(cs_drive_path(tour.dir, dataset, drive, dir, ""), R_OK) == 0)
			rc = cs_each_name(tour.dir, visit_name, &tour);
	return rc;
}

int cs_drive_remove(const char *path)
{
	const int rc = cs_remove(path);

	return rc == -EROFS ? 0 : rc;
}

/* Of the names in a dataset's directory, only the drafts of cs_install() have a dot. */
static int remove_if_draft(const char *path, const char *name, void *unused)
{
	(void)unused;
	return strchr(name, '.') ? cs_drive_remove(path) : 0;
}

static int remove_name(const char *name, void *dir)
{
	char path[CS_PATH_MAX];

	return cs_remove(cs_path(path, "%s/%s", (const char *)dir, name));
}

/* The directory itself stays, since a full disk may have no room to make it again. */
static int empty_scratch(const struct cs_dataset *dataset, unsigned drive)
{
	char dir[CS_PATH_MAX];
	const int rc = cs_each_name(cs_drive_path(dir, dataset, drive, CS_DIR_SCRATCH, ""),
				    remove_name, dir);

	return rc == -ENOENT || rc == -ENOTDIR ? cs_remove(dir) : rc;
}

static int prepare_drive(const struct cs_dataset *dataset, unsigned drive)
{
	static const char *const dirs[] = { "", CS_DIR_PACKS, CS_DIR_LARGE, CS_DIR_SCRATCH };
	char path[CS_PATH_MAX];
	int rc = empty_scratch(dataset, drive);

	for (size_t i = 0; rc == 0 && i < sizeof(dirs) / sizeof(*dirs); i++)
		rc = cs_mkdir(cs_drive_path(path, dataset, drive, dirs[i], ""));
	/* A killed update may have renamed its index and no more. Its ids must outlast a crash. */
	return rc < 0 ? rc : cs_sync_parent(path);
}

int cs_drives_prepare(const struct cs_dataset *dataset)
{
	char path[CS_PATH_MAX];
	int rc = prepare_drive(dataset, 0)
			 ?: cs_mkdir(cs_drive_path(path, dataset, 0, CS_DIR_SLOTS, ""));

	for (unsigned drive = 1; rc == 0 && drive < dataset->cache->drive_count; drive++)
		prepare_drive(dataset, drive);
	/* Like a further drive, a draft that stays is no reason to stop. */
	cs_drive_each(dataset, "", remove_if_draft, NULL);
	return rc;
}
