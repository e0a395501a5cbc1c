/* Finds the files that make up a large file on the drives, and changes or removes them together. */
#include "cachestore/write/large_files.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cachestore/write/drive_files.h"

/* The table comes last, so that a removal which is cut short leaves no bytes without one. */
const char *const cs_large_dirs[] = { CS_DIR_LARGE, CS_DIR_PARTIAL, CS_DIR_TABLES };

char *cs_large_path_on(char path[CS_PATH_MAX], const struct cs_dataset *dataset, unsigned drive,
		       const char *dir, uint64_t id)
{
	char name[CS_LARGE_NAME_MAX];

	return cs_drive_path(path, dataset, drive, dir, cs_large_name(name, dataset, id));
}

unsigned cs_large_drive(const struct cs_dataset *dataset, const char *dir, uint64_t id)
{
	char name[CS_LARGE_NAME_MAX];

	return cs_drive_find(dataset, id, dir, cs_large_name(name, dataset, id));
}

uint64_t cs_large_id_of(const char *name)
{
	return strtoull(name, NULL, 16);
}

uint64_t cs_large_disk_bytes(const struct cs_dataset *dataset, uint64_t id)
{
	char path[CS_PATH_MAX];
	uint64_t bytes = 0;
	struct stat st;

	for (size_t i = 0; i < CS_LARGE_DIR_COUNT; i++)
		if (stat(cs_large_path(path, dataset, cs_large_dirs[i], id), &st) == 0)
			bytes += (uint64_t)st.st_blocks * S_BLKSIZE;
	return bytes;
}

static int set_mode(const struct cs_dataset *dataset, const char *dir, uint64_t id, mode_t mode)
{
	char path[CS_PATH_MAX];

	if (chmod(cs_large_path(path, dataset, dir, id), mode) == 0 || errno == ENOENT)
		return 0;
	return -errno;
}

/* The mode of the bytes is the record of what was done, so it changes last. */
int cs_large_set_shared(const struct cs_dataset *dataset, uint64_t id, bool shared)
{
	const mode_t writable_mode = shared ? CS_WRITABLE_SHARED_MODE : CS_WRITABLE_MODE;
	const mode_t complete_mode = shared ? CS_LARGE_SHARED_MODE : CS_LARGE_MODE;
	int rc = set_mode(dataset, CS_DIR_TABLES, id, writable_mode);

	if (rc == 0)
		rc = set_mode(dataset, CS_DIR_PARTIAL, id, writable_mode);
	if (rc == 0)
		rc = set_mode(dataset, CS_DIR_LARGE, id, complete_mode);
	return rc;
}

int cs_large_remove_from(const struct cs_dataset *dataset, const char *dir, uint64_t id)
{
	char path[CS_PATH_MAX];
	int rc = 0;

	for (unsigned drive = 0; rc == 0 && drive < dataset->cache->drive_count; drive++) {
		cs_large_path_on(path, dataset, drive, dir, id);
		/* This also skips a failed drive, which must not stop the removal elsewhere. */
		if (access(path, F_OK) == 0)
			rc = cs_drive_remove(path);
	}
	return rc;
}

int cs_large_remove(const struct cs_dataset *dataset, uint64_t id)
{
	int rc = 0;

	for (size_t i = 0; rc == 0 && i < CS_LARGE_DIR_COUNT; i++)
		rc = cs_large_remove_from(dataset, cs_large_dirs[i], id);
	return rc;
}

struct pruning {
	const struct cs_dataset *dataset;
	enum cs_large_state (*state_of)(uint64_t id, void *arg);
	void *arg;
	const char *dir; /* the one that is being pruned */
	int removed;
};

static bool belongs_in(const char *dir, enum cs_large_state state)
{
	if (strcmp(dir, CS_DIR_LARGE) == 0)
		return state == CS_LARGE_COMPLETE;
	if (strcmp(dir, CS_DIR_PARTIAL) == 0)
		return state == CS_LARGE_PARTIAL;
	return state != CS_LARGE_ABSENT;
}

/*
 * Returns whether `path` is the file that a reader would open for that id. It is not if it has
 * another dataset's seed in its name, or if a reader would first find a copy on another drive.
 */
static bool is_readers_copy(const struct pruning *pruning, uint64_t id, const char *path)
{
	char expected[CS_PATH_MAX];

	return strcmp(path, cs_large_path(expected, pruning->dataset, pruning->dir, id)) == 0;
}

static int prune_file(const char *path, const char *name, void *arg)
{
	struct pruning *pruning = arg;
	const uint64_t id = cs_large_id_of(name);
	const enum cs_large_state state = pruning->state_of(id, pruning->arg);

	if (belongs_in(pruning->dir, state) && is_readers_copy(pruning, id, path))
		return 0;
	pruning->removed++;
	return cs_drive_remove(path);
}

int cs_large_prune(const struct cs_dataset *dataset,
		   enum cs_large_state (*state_of)(uint64_t id, void *arg), void *arg)
{
	struct pruning pruning = { .dataset = dataset, .state_of = state_of, .arg = arg };
	int rc = 0;

	for (size_t i = 0; rc == 0 && i < CS_LARGE_DIR_COUNT; i++) {
		pruning.dir = cs_large_dirs[i];
		rc = cs_drive_each(dataset, pruning.dir, prune_file, &pruning);
	}
	return rc < 0 ? rc : pruning.removed;
}
