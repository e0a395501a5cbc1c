/*
 * Chooses the drive for each new file of a dataset, and lists and removes its files on all drives.
 * Only the home has to work. The other drives may be missing, read-only or failing.
 */
#include "cachestore/write/drive_files.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

#include "cachestore/host/base/large_format.h"
#include "cachestore/util/fs.h"
#include "cachestore/write/min_free.h"

unsigned cs_drive_choose(const struct cs_dataset *dataset, uint64_t number, uint64_t bytes)
{
	const struct cs_min_free min_free = cs_min_free_of(&dataset->definition);
	const unsigned count = dataset->cache->drive_count;
	int64_t best_headroom = INT64_MIN;
	unsigned best = 0;

	if (count <= 1)
		return 0;
	/* Readers look for the file on the drives in this same order. */
	for (unsigned attempt = 0; attempt < count; attempt++) {
		const unsigned drive = cs_drive_at(dataset, number, attempt);
		char path[CS_PATH_MAX];
		int64_t headroom;

		cs_drive_path(path, dataset, drive, CS_DIR_PACKS, "");
		if (access(path, W_OK) != 0)
			continue;
		if (cs_min_free_headroom(path, min_free, &headroom) != 0)
			continue;
		if (headroom >= (int64_t)bytes)
			return drive;
		if (headroom > best_headroom) {
			best_headroom = headroom;
			best = drive;
		}
	}
	return best;
}

struct drive_walk {
	char dir[CS_PATH_MAX];
	int (*visit)(const char *path, const char *name, void *arg);
	void *arg;
};

static int visit_name(const char *name, void *arg)
{
	const struct drive_walk *walk = arg;
	char path[CS_PATH_MAX];

	return walk->visit(cs_path(path, "%s/%s", walk->dir, name), name, walk->arg);
}

int cs_drive_each(const struct cs_dataset *dataset, const char *dir,
		  int (*visit)(const char *path, const char *name, void *arg), void *arg)
{
	struct drive_walk walk = { .visit = visit, .arg = arg };
	int rc = 0;

	for (unsigned drive = 0; rc == 0 && drive < dataset->cache->drive_count; drive++) {
		cs_drive_path(walk.dir, dataset, drive, dir, "");
		if (access(walk.dir, R_OK) == 0)
			rc = cs_each_name(walk.dir, visit_name, &walk);
	}
	return rc;
}

int cs_drive_remove(const char *path)
{
	const int rc = cs_remove(path);

	return rc == -EROFS ? 0 : rc;
}

/* In a dataset's directory, only the unfinished files of cs_install() have a dot in their name. */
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

/* The directory itself is kept, because a full disk may have no space to create it again. */
static int empty_scratch(const struct cs_dataset *dataset, unsigned drive)
{
	char dir[CS_PATH_MAX];
	int rc;

	cs_drive_path(dir, dataset, drive, CS_DIR_SCRATCH, "");
	rc = cs_each_name(dir, remove_name, dir);
	/* If something other than a directory has the name, it must make way for one. */
	if (rc == -ENOENT || rc == -ENOTDIR)
		return cs_remove(dir);
	return rc;
}

static int prepare_drive(const struct cs_dataset *dataset, unsigned drive)
{
	static const char *const dirs[] = {
		"", CS_DIR_PACKS, CS_DIR_LARGE, CS_DIR_PARTIAL, CS_DIR_TABLES, CS_DIR_SCRATCH
	};
	char path[CS_PATH_MAX];
	int rc = empty_scratch(dataset, drive);

	for (size_t i = 0; rc == 0 && i < sizeof(dirs) / sizeof(*dirs); i++)
		rc = cs_mkdir(cs_drive_path(path, dataset, drive, dirs[i], ""));
	if (rc < 0)
		return rc;
	/*
	 * A fill may have been killed after it renamed a new index into this directory, but before
	 * it synced the directory. We are about to store files under that index's ids. If a crash
	 * then brought back the old index, the next fill would give those ids to other files.
	 */
	return cs_sync_parent(path);
}

int cs_drives_prepare(const struct cs_dataset *dataset)
{
	char path[CS_PATH_MAX];
	int rc = prepare_drive(dataset, 0);

	if (rc == 0)
		rc = cs_mkdir(cs_drive_path(path, dataset, 0, CS_DIR_SLOTS, ""));
	/* The writer can work even if these last steps fail, so their errors are ignored. */
	for (unsigned drive = 1; rc == 0 && drive < dataset->cache->drive_count; drive++)
		prepare_drive(dataset, drive);
	cs_drive_each(dataset, "", remove_if_draft, NULL);
	return rc;
}
