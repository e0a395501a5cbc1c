#include "cachestore/host/runtime/dirty_set.h"

#include <errno.h>
#include <fcntl.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "cachestore/host/base/format.h"
#include "cachestore/host/base/hash.h"
#include "cachestore/host/base/io.h"
#include "cachestore/host/base/sys.h"
#include "cachestore/host/runtime/run_dir.h"

#define TABLE_MAGIC UINT64_C(0x317472775244524c) /* "LRDRwrt1" */
#define PROBES 32

static int map_table(struct cs_dirty_set *dirty)
{
	struct stat st;
	void *map;
	int rc = cs_map(&map, dirty->path, sizeof(*dirty->table), PROT_READ | PROT_WRITE);

	dirty->writable = rc == 0;
	if (rc == -EROFS || rc == -EACCES)
		rc = cs_map(&map, dirty->path, sizeof(*dirty->table), PROT_READ);
	if (rc < 0)
		return rc;
	dirty->table = map;
	dirty->ino = sys_stat(AT_FDCWD, dirty->path, &st, 0) == 0 ? st.st_ino : 0;
	if (dirty->table->head.magic != TABLE_MAGIC) {
		cs_dirty_set_close(dirty);
		rc = -EBADMSG;
	}
	return rc;
}

/* Root may read any dataset. It follows the marks of the user whose fills expire them. */
static bool map_owners_table(struct cs_dirty_set *dirty, const char *cache, const char *name)
{
	const uid_t owner = sys_geteuid() == 0 ? cs_cache_owner_of(cache, name) : 0;

	if (owner == 0)
		return false;
	cs_run_path_of(dirty->path, cache, owner, name, CS_SUFFIX_DIRTY_SET);
	return map_table(dirty) == 0;
}

int cs_dirty_set_open(struct cs_dirty_set *dirty, const char *cache, const char *prefix,
		      bool repair)
{
	/*
	 * An earlier table may have been deleted, so all counts as marked until the next
	 * listing.
	 */
	const struct cs_dirty_set_head head = { TABLE_MAGIC,	   .sequence = 1, .round = 1,
						.oldest_round = 1, .newest = 1,	  .overflowed = 1 };
	char dir[CS_PATH_MAX], name[CS_NAME_MAX];
	int rc;

	dirty->table = NULL;
	cs_cache_name_of(name, prefix);
	if (map_owners_table(dirty, cache, name))
		return 0;
	rc = cs_run_dir(dir, cache);
	if (rc < 0)
		return rc;
	cs_run_path(dirty->path, cache, name, CS_SUFFIX_DIRTY_SET);
	rc = map_table(dirty);
	if (rc != -ENOENT && !(rc == -EBADMSG && repair))
		return rc;
	rc = cs_install(dirty->path, &head, sizeof(head), sizeof(*dirty->table),
			rc == -ENOENT ? RENAME_NOREPLACE : 0);
	return rc < 0 && rc != -EEXIST ? rc : map_table(dirty);
}

void cs_dirty_set_close(struct cs_dirty_set *dirty)
{
	if (dirty->table)
		SYS(munmap, dirty->table, sizeof(*dirty->table));
	dirty->table = NULL;
	dirty->writable = false;
}

bool cs_dirty_set_is_lost(const struct cs_dirty_set *dirty)
{
	struct stat st;
	int rc;

	if (!dirty->table)
		return false;
	rc = sys_stat(AT_FDCWD, dirty->path, &st, 0);
	if (rc < 0)
		return rc == -ENOENT;
	return st.st_ino != dirty->ino || st.st_size != sizeof(*dirty->table);
}

uint64_t cs_dirty_set_inode_key(uint64_t ino)
{
	return cs_hash(&ino, sizeof(ino), 0);
}

uint64_t cs_dirty_set_replaced_key(uint64_t name_key)
{
	return cs_hash(&name_key, sizeof(name_key), 1);
}

uint64_t cs_dirty_set_temporary_key(uint64_t name_key)
{
	return cs_hash(&name_key, sizeof(name_key), 2);
}

static bool is_current(const struct cs_dirty_set_table *table, uint32_t round)
{
	return round >= table->head.oldest_round;
}

static bool place_mark(struct cs_dirty_set_table *table, uint64_t key, uint32_t round)
{
	const uint64_t mark = (key >> 32) << 32 | round;

	for (unsigned i = 0; i < PROBES; i++) {
		_Atomic uint64_t *cell = &table->cells[(key + i) % CS_DIRTY_SET_CELLS];
		uint64_t old = *cell;

		while (old >> 32 == key >> 32 || !is_current(table, (uint32_t)old))
			if (atomic_compare_exchange_strong(cell, &old, mark))
				return true;
	}
	return false;
}

void cs_dirty_set_mark(struct cs_dirty_set *dirty, uint64_t key)
{
	struct cs_dirty_set_table *table = dirty->table;
	uint32_t round = table->head.round;

	if (!place_mark(table, key, round))
		table->head.overflowed = round;
	table->head.newest = round;
	table->head.sequence++;
}

int cs_dirty_set_sync(const struct cs_dirty_set *dirty)
{
	return SYS(msync, dirty->table, sizeof(*dirty->table), MS_SYNC);
}

bool cs_dirty_set_any(const struct cs_dirty_set *dirty)
{
	return dirty->table && is_current(dirty->table, dirty->table->head.newest);
}

bool cs_dirty_set_has_exactly(const struct cs_dirty_set *dirty, uint64_t key)
{
	const struct cs_dirty_set_table *table = dirty->table;

	if (!cs_dirty_set_any(dirty))
		return false;
	for (unsigned i = 0; i < PROBES; i++) {
		uint64_t cell = table->cells[(key + i) % CS_DIRTY_SET_CELLS];

		if (cell == 0)
			break;
		if (cell >> 32 == key >> 32 && is_current(table, (uint32_t)cell))
			return true;
	}
	return false;
}

bool cs_dirty_set_overflows(const struct cs_dirty_set *dirty, uint32_t ticket)
{
	const struct cs_dirty_set_table *table = dirty->table;

	return table && is_current(table, table->head.overflowed) &&
	       table->head.overflowed >= ticket;
}

bool cs_dirty_set_has(const struct cs_dirty_set *dirty, uint64_t key)
{
	return cs_dirty_set_has_exactly(dirty, key) || cs_dirty_set_overflows(dirty, 0);
}

uint64_t cs_dirty_set_sequence(const struct cs_dirty_set *dirty)
{
	return dirty->table ? dirty->table->head.sequence : 0;
}

int cs_dirty_set_lock(const struct cs_dirty_set *dirty)
{
	return cs_open_locked(dirty->path, O_RDONLY, LOCK_SH);
}
