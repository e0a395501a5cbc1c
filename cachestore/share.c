#include "cachestore/share.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cachestore/drives.h"
#include "cachestore/format.h"
#include "cachestore/io.h"

#define GATE_OPEN 0750
#define GATE_SHUT 0700

static int set_readable(const char *path, bool readable)
{
	struct stat st;
	mode_t mode;

	if (stat(path, &st) != 0)
		return errno == ENOENT ? 0 : -errno;
	mode = readable ? st.st_mode | (S_ISDIR(st.st_mode) ? 055 : 044) : st.st_mode & ~077;
	return mode == st.st_mode || chmod(path, mode & ~S_IFMT) == 0 ? 0 : -errno;
}

struct tree {
	const char *dir;
	bool readable;
};

static int set_child(const char *name, void *arg)
{
	const struct tree *parent = arg;
	char path[CS_PATH_MAX];
	struct tree child = { cs_path(path, "%s/%s", parent->dir, name), parent->readable };
	int rc = set_readable(path, child.readable) ?: cs_each_name(path, set_child, &child);

	return rc == -ENOTDIR ? 0 : rc;
}

static int open_the_way(const char *drive)
{
	static const char *const names[] = { "", CS_DIR_DATASETS, CS_FILE_CACHE };
	char path[CS_PATH_MAX];
	int rc = 0;

	for (size_t i = 0; rc == 0 && i < sizeof(names) / sizeof(*names); i++)
		rc = set_readable(cs_path(path, "%s/%s", drive, names[i]), true);
	return rc;
}

static int apply_on(const struct cs_dataset *dataset, unsigned drive, const char *group)
{
	const gid_t gid = group ? strtoul(group, NULL, 10) : 0;
	char gate[CS_PATH_MAX];
	struct tree tree = { cs_drive_path(gate, dataset, drive, "", ""), group };
	struct stat st;
	int rc;

	if (stat(gate, &st) != 0)
		return drive == 0 ? -errno : 0;
	if (!group && !(st.st_mode & 077))
		return 0;
	if (group ? chown(gate, -1, gid) || chmod(gate, GATE_OPEN) : chmod(gate, GATE_SHUT))
		return -errno;
	rc = cs_each_name(gate, set_child, &tree);
	return rc == 0 && group ? open_the_way(dataset->cache->drives[drive]) : rc;
}

int cs_share_apply(const struct cs_dataset *dataset)
{
	const char *group = cs_definition_get(&dataset->definition, CS_KEY_SHARE, NULL);
	int rc = 0;

	for (unsigned drive = 0; rc == 0 && drive < dataset->cache->drive_count; drive++)
		rc = apply_on(dataset, drive, group);
	return rc;
}
