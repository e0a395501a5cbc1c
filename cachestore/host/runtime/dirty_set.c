/*
 * The dirty set is a hash table with linear probing, in a file that processes share by mapping it.
 *
 * A mark is one 64-bit cell, so it is set by a single compare-and-swap, and needs no lock. No mark
 * is ever erased. It expires when the table's oldest round passes its own, and its cell can then be
 * used again.
 *
 * The file is on the cache's disk, where a bit may flip. So each word is checked as it is read, and
 * a damaged one is given the meaning that marks the most: a damaged round has not expired, and a
 * damaged cell has every key whose search passes it. The next listing mends such words.
 */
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

/* A key's mark is in one of this many consecutive cells. If all are in use, the table overflows. */
#define PROBE_LIMIT 32

/* Keys of different kinds are hashed with different seeds, so that they do not collide. */
enum key_seed {
	SEED_INODE = 0,
	SEED_REPLACED = 1,
	SEED_TEMPORARY = 2,
};

static bool has_magic(const struct cs_dirty_set_table *table)
{
	const uint64_t magic = table->head.magic;

	return magic == CS_DIRTY_SET_MAGIC || magic == CS_DIRTY_SET_UNCHECKED_MAGIC;
}

/* Maps the table at `dirty->path`, for writing too if that is allowed. */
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
	if (!has_magic(dirty->table)) {
		cs_dirty_set_close(dirty);
		return -EBADMSG;
	}
	return 0;
}

/*
 * Root may read any user's dataset. It then uses that user's table, since that is the one whose
 * marks the dataset's fills expire. Returns whether it has mapped such a table.
 */
static bool map_owners_table(struct cs_dirty_set *dirty, const char *cache, const char *name)
{
	uid_t owner;

	if (sys_geteuid() != 0)
		return false;
	owner = cs_cache_owner_of(cache, name);
	if (owner == 0)
		return false;
	cs_run_path_of(dirty->path, cache, owner, name, CS_SUFFIX_DIRTY_SET);
	return map_table(dirty) == 0;
}

static int create_table(const char *path, unsigned rename_flags)
{
	/*
	 * An earlier table may have been deleted with marks in it. So a new one starts as
	 * overflowed, and everything counts as marked until the next listing.
	 */
	const struct cs_dirty_set_head head = {
		.magic = CS_DIRTY_SET_MAGIC,
		.sequence = CS_DIRTY_SET_STEP,
		.round = CS_DIRTY_SET_FIRST_ROUND,
		.oldest_round = CS_DIRTY_SET_FIRST_ROUND,
		.last_mark_round = CS_DIRTY_SET_FIRST_ROUND,
		.last_overflow_round = CS_DIRTY_SET_FIRST_ROUND,
	};

	return cs_install(path, &head, sizeof(head), sizeof(struct cs_dirty_set_table),
			  rename_flags);
}

int cs_dirty_set_open(struct cs_dirty_set *dirty, const char *cache, const char *prefix,
		      bool repair)
{
	char dir[CS_PATH_MAX], name[CS_NAME_MAX];
	int rc;

	dirty->table = NULL;
	cs_cache_name_of(name, prefix);
	if (map_owners_table(dirty, cache, name))
		return 0;
	rc = cs_run_dir_create(dir, cache);
	if (rc < 0)
		return rc;
	cs_run_path(dirty->path, cache, name, CS_SUFFIX_DIRTY_SET);

	rc = map_table(dirty);
	if (rc == -ENOENT)
		rc = create_table(dirty->path, RENAME_NOREPLACE);
	else if (rc == -EBADMSG && repair)
		rc = create_table(dirty->path, 0);
	else
		return rc;
	/* If another process has created the table first, this one uses that table too. */
	if (rc < 0 && rc != -EEXIST)
		return rc;
	return map_table(dirty);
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
	if (st.st_ino != dirty->ino || st.st_size != sizeof(*dirty->table))
		return true;
	return !has_magic(dirty->table);
}

uint64_t cs_dirty_set_inode_key(uint64_t ino)
{
	return cs_hash(&ino, sizeof(ino), SEED_INODE);
}

uint64_t cs_dirty_set_replaced_key(uint64_t name_key)
{
	return cs_hash(&name_key, sizeof(name_key), SEED_REPLACED);
}

uint64_t cs_dirty_set_temporary_key(uint64_t name_key)
{
	return cs_hash(&name_key, sizeof(name_key), SEED_TEMPORARY);
}

static bool is_checked(const struct cs_dirty_set_table *table)
{
	return table->head.magic != CS_DIRTY_SET_UNCHECKED_MAGIC;
}

static bool is_damaged(const struct cs_dirty_set_table *table, uint64_t word)
{
	return !cs_dirty_set_is_valid(word) && is_checked(table);
}

static uint32_t tag_of(uint64_t key_or_mark)
{
	return key_or_mark >> 32;
}

static uint64_t mark_make(const struct cs_dirty_set_table *table, uint64_t key, uint32_t round)
{
	if (is_checked(table))
		return cs_dirty_set_cell(tag_of(key), round);
	return (uint64_t)tag_of(key) << 32 | round;
}

static uint32_t mark_round(uint64_t mark)
{
	return (uint32_t)mark;
}

/* Whether the marks of a round may still count. An unused cell has round 0, which never does. */
static bool is_current(const struct cs_dirty_set_table *table, uint32_t round)
{
	const uint32_t oldest = table->head.oldest_round;

	return round >= (is_damaged(table, oldest) ? CS_DIRTY_SET_FIRST_ROUND : oldest);
}

static bool may_replace(const struct cs_dirty_set_table *table, uint64_t old, uint64_t key)
{
	if (is_damaged(table, old))
		return false;
	return tag_of(old) == tag_of(key) || !is_current(table, mark_round(old));
}

static bool may_stand_for(const struct cs_dirty_set_table *table, uint64_t mark, uint64_t key)
{
	if (is_damaged(table, mark))
		return true;
	if (tag_of(mark) != tag_of(key) && tag_of(mark) != CS_DIRTY_SET_ANY_TAG)
		return false;
	return is_current(table, mark_round(mark));
}

/*
 * Puts a mark in the first cell that has the same key or is free. Returns false if there is none.
 */
static bool insert_mark(struct cs_dirty_set_table *table, uint64_t key, uint32_t round)
{
	const uint64_t mark = mark_make(table, key, round);

	for (unsigned i = 0; i < PROBE_LIMIT; i++) {
		_Atomic uint64_t *cell = &table->cells[(key + i) % CS_DIRTY_SET_CELLS];
		uint64_t old = *cell;

		while (may_replace(table, old, key))
			if (atomic_compare_exchange_strong(cell, &old, mark))
				return true;
	}
	return false;
}

/* If the head's round is damaged, so is each word that gets it, and the mark counts anyway. */
void cs_dirty_set_mark(struct cs_dirty_set *dirty, uint64_t key)
{
	struct cs_dirty_set_table *table = dirty->table;
	const uint32_t round = table->head.round;

	if (!insert_mark(table, key, round))
		table->head.last_overflow_round = round;
	table->head.last_mark_round = round;
	/*
	 * This comes last, so that a reader who sees the new number also finds the mark. With this
	 * step, a flipped bit cannot bring back a number that a reader has seen.
	 */
	table->head.sequence += CS_DIRTY_SET_STEP;
}

int cs_dirty_set_sync(const struct cs_dirty_set *dirty)
{
	return SYS(msync, dirty->table, sizeof(*dirty->table), MS_SYNC);
}

bool cs_dirty_set_any(const struct cs_dirty_set *dirty)
{
	const struct cs_dirty_set_table *table = dirty->table;
	uint32_t round;

	if (!table)
		return false;
	round = table->head.last_mark_round;
	return is_current(table, round) || is_damaged(table, round);
}

bool cs_dirty_set_has_exactly(const struct cs_dirty_set *dirty, uint64_t key)
{
	const struct cs_dirty_set_table *table = dirty->table;

	if (!cs_dirty_set_any(dirty))
		return false;
	for (unsigned i = 0; i < PROBE_LIMIT; i++) {
		const uint64_t mark = table->cells[(key + i) % CS_DIRTY_SET_CELLS];

		/* No mark lies beyond a cell that has never been used. */
		if (mark == 0)
			break;
		if (may_stand_for(table, mark, key))
			return true;
	}
	return false;
}

bool cs_dirty_set_overflows(const struct cs_dirty_set *dirty, uint32_t ticket)
{
	const struct cs_dirty_set_table *table = dirty->table;
	uint32_t round;

	if (!table)
		return false;
	round = table->head.last_overflow_round;
	return is_damaged(table, round) || (is_current(table, round) && round >= ticket);
}

bool cs_dirty_set_has(const struct cs_dirty_set *dirty, uint64_t key)
{
	return cs_dirty_set_has_exactly(dirty, key) || cs_dirty_set_overflows(dirty, 0);
}

bool cs_dirty_set_is_damaged_for(const struct cs_dirty_set *dirty, uint64_t key)
{
	const struct cs_dirty_set_table *table = dirty->table;

	if (!table)
		return false;
	for (unsigned i = 0; i < PROBE_LIMIT; i++)
		if (is_damaged(table, table->cells[(key + i) % CS_DIRTY_SET_CELLS]))
			return true;
	return is_damaged(table, table->head.oldest_round) ||
	       is_damaged(table, table->head.last_overflow_round);
}

uint64_t cs_dirty_set_sequence(const struct cs_dirty_set *dirty)
{
	return dirty->table ? dirty->table->head.sequence : 0;
}

int cs_dirty_set_lock(const struct cs_dirty_set *dirty)
{
	return cs_open_locked(dirty->path, O_RDONLY, LOCK_SH);
}
