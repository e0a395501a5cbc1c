/*
 * What the user's processes on this node have written in an in-place dataset since it was listed.
 * The index is out of date for whatever is marked here, so readers ask the source instead.
 *
 * This is a run-time file, outside the stored format. A false mark costs only speed, so the table
 * keeps hashes, and when it overflows everything counts as marked. So it does in a new table.
 *
 * Threads: marks and queries may overlap, across processes too, and make no system call.
 */
#ifndef CACHESTORE_HOST_RUNTIME_DIRTY_SET_H
#define CACHESTORE_HOST_RUNTIME_DIRTY_SET_H

#include "cachestore/host/read/cache.h"

#define CS_DIRTY_SET_CELLS (1 << 17)

/* Each listing starts a round. A mark carries its round, and counts until `oldest_round` passes it.
 */
struct cs_dirty_set_head {
	uint64_t magic;
	_Atomic uint64_t sequence;
	_Atomic uint32_t round, oldest_round;
	_Atomic uint32_t newest;     /* the round of the latest mark */
	_Atomic uint32_t overflowed; /* the latest round in which a mark found no cell */
};

struct cs_dirty_set_table {
	struct cs_dirty_set_head head;
	_Atomic uint64_t
		cells[CS_DIRTY_SET_CELLS]; /* the key's upper half << 32 | round; 0 if never used */
};

struct cs_dirty_set {
	struct cs_dirty_set_table *table;
	bool writable;
	uint64_t ino;
	char path[CS_PATH_MAX];
};

/* Makes the table if there is none, or with `repair` if it is damaged. Read-only if it must be. */
int cs_dirty_set_open(struct cs_dirty_set *dirty, const char *cache, const char *prefix,
		      bool repair);
/* Accepts a zeroed or closed table. */
void cs_dirty_set_close(struct cs_dirty_set *dirty);
/* Whether the table has been deleted or cut short, so that others no longer mark this one. */
bool cs_dirty_set_is_lost(const struct cs_dirty_set *dirty);

/* A name's key is its cs_child_id(). This is the key of a file's content and attributes. */
uint64_t cs_dirty_set_inode_key(uint64_t ino);

/* The key that says that a name may now be another directory's, with other files below it. */
uint64_t cs_dirty_set_replaced_key(uint64_t name_key);
/* The key that says that files in a directory may be renamed where the shim cannot see it. */
uint64_t cs_dirty_set_temporary_key(uint64_t name_key);

/* The table must be writable. */
void cs_dirty_set_mark(struct cs_dirty_set *dirty, uint64_t key);
/* Makes the marks last through a power cut. */
int cs_dirty_set_sync(const struct cs_dirty_set *dirty);
bool cs_dirty_set_any(const struct cs_dirty_set *dirty);
bool cs_dirty_set_has(const struct cs_dirty_set *dirty, uint64_t key);
/* The same, but false for a key that counts only because the table has overflowed. */
bool cs_dirty_set_has_exactly(const struct cs_dirty_set *dirty, uint64_t key);
/* Whether everything will still count as marked once that ticket, which may be 0, has expired. */
bool cs_dirty_set_overflows(const struct cs_dirty_set *dirty, uint32_t ticket);
/* A number that changes after each mark. */
uint64_t cs_dirty_set_sequence(const struct cs_dirty_set *dirty);

/*
 * A write that is under way may be missed by a listing, so a writer locks the table from before
 * its marks until it is done, and no mark expires meanwhile. Returns a descriptor to close then.
 */
int cs_dirty_set_lock(const struct cs_dirty_set *dirty);

#endif
