#include "cachestore/write/permissions.h"

#include <errno.h>
#include <string.h>
#include <sys/stat.h>

#include "cachestore/host/base/format.h"
#include "cachestore/host/base/io.h"
#include "cachestore/host/read/drives.h"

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

static int make_private(const char *name, void *dir)
{
	char path[CS_PATH_MAX];
	int rc;

	cs_path(path, "%s/%s", (const char *)dir, name);
	rc = set_readable(path, false) ?: cs_each_name(path, make_private, path);
	return rc == -ENOTDIR ? 0 : rc;
}

/* Leaves out the bytes of files, and the drafts, which may be anybody's. */
static int make_readable(const char *name, void *dir)
{
	char path[CS_PATH_MAX];
	int rc;

	if (strcmp(name, CS_DIR_SCRATCH) == 0)
		return 0;
	rc = set_readable(cs_path(path, "%s/%s", (const char *)dir, name), true);
	if (rc < 0 || strcmp(name, CS_DIR_PACKS) == 0 || strcmp(name, CS_DIR_LARGE) == 0)
		return rc;
	rc = cs_each_name(path, make_readable, path);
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

static int shut_gate(char *gate)
{
	return chmod(gate, GATE_SHUT) == 0 ? cs_each_name(gate, make_private, gate) : -errno;
}

static int open_gate(char *gate, gid_t group)
{
	const int rc = cs_each_name(gate, make_readable, gate);

	if (rc < 0)
		return rc;
	return chown(gate, -1, group) == 0 && chmod(gate, GATE_OPEN) == 0 ? 0 : -errno;
}

static int apply_on(const struct cs_dataset *dataset, unsigned drive, gid_t group)
{
	char gate[CS_PATH_MAX];
	struct stat st;
	int rc = 0;

	if (stat(cs_drive_path(gate, dataset, drive, "", ""), &st) != 0)
		return drive == 0 ? -errno : 0;
	if (group == CS_NO_GROUP)
		return st.st_mode & 077 ? shut_gate(gate) : 0;
	/* A fill that was killed may have shut the gate, and left open packs behind it. */
	if (st.st_gid != group || !(st.st_mode & S_IXGRP))
		rc = shut_gate(gate);
	rc = rc ?: open_gate(gate, group);
	return rc ?: open_the_way(dataset->cache->drives[drive]);
}

int cs_permissions_apply(const struct cs_dataset *dataset)
{
	const gid_t group = cs_shared_group(&dataset->definition);
	int rc = 0;

	for (unsigned drive = 0; rc == 0 && drive < dataset->cache->drive_count; drive++)
		rc = apply_on(dataset, drive, group);
	return rc;
}

struct search {
	struct cs_id_set *ids;
	const struct cs_index *index, *newer;
	gid_t group;
};

static unsigned grants_in(const struct search *search, uint64_t dir, const struct cs_scan *scan)
{
	const unsigned grants = cs_grants_of(&scan->entry, search->group);
	struct cs_entry now;
	int rc;

	if (!search->newer)
		return grants;
	rc = cs_index_find(search->newer, dir, scan->name.data, scan->name.length, &now);
	if (rc < 0)
		return rc == -ENOENT ? grants : 0;
	return grants & cs_grants_of(&now, search->group);
}

static int collect_below(const struct search *search, uint64_t dir, unsigned depth)
{
	struct cs_scan scan;
	int rc = depth < PATH_MAX / 2 ? cs_scan_dir(&scan, search->index, dir, 0) : -EBADMSG;

	while (rc > 0) {
		const unsigned grants = grants_in(search, dir, &scan);

		rc = 0;
		if (S_ISREG(scan.entry.mode) && (grants & R_OK))
			cs_id_set_assign(search->ids, scan.entry.id, true);
		else if (S_ISDIR(scan.entry.mode) && (grants & X_OK))
			rc = collect_below(search, scan.entry.id, depth + 1);
		rc = rc ?: cs_scan_next(&scan);
	}
	return rc;
}

int cs_permissions_collect(struct cs_id_set *ids, const struct cs_index *index,
			   const struct cs_index *newer, gid_t group)
{
	const struct search search = { ids, index, newer, group };
	unsigned grants = cs_grants_of(&index->root, group);

	if (newer)
		grants &= cs_grants_of(&newer->root, group);
	return grants & X_OK ? collect_below(&search, CS_ROOT_ID, 0) : 0;
}

int cs_permissions_find(struct cs_id_set *out, const struct cs_dataset *dataset,
			const struct cs_index *index)
{
	const gid_t group = cs_shared_group(&dataset->definition);

	*out = (struct cs_id_set){ 0 };
	if (group == CS_NO_GROUP)
		return 0;
	return cs_id_set_init(out, index->next_id)
		       ?: cs_permissions_collect(out, index, NULL, group);
}

void cs_grants_record(struct cs_entry *entry, unsigned grants)
{
	entry->flags &= ~(CS_ENTRY_GROUP_READS | CS_ENTRY_GROUP_SEARCHES);
	entry->flags |= CS_ENTRY_HAS_GRANTS;
	if (grants & R_OK)
		entry->flags |= CS_ENTRY_GROUP_READS;
	if ((grants & X_OK) && S_ISDIR(entry->mode))
		entry->flags |= CS_ENTRY_GROUP_SEARCHES;
}
