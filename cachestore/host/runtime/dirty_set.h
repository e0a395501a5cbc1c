/*
 * The dirty set: what the user's processes on this node have written in an in-place dataset since
 * it was listed. The index is out of date for whatever is marked here, so readers ask the source.
 *
 * The set is a run-time file, outside the stored format. A false mark costs only speed, so the
 * table keeps hashes and not names. When it overflows, everything counts as marked. Everything also
 * counts as marked in a new table, as does whatever a damaged word could stand for.
 *
 * Threads: marks and queries may overlap, across processes too, and make no system call.
 */
#ifndef CACHESTORE_HOST_RUNTIME_DIRTY_SET_H
#define CACHESTORE_HOST_RUNTIME_DIRTY_SET_H

#include <sys/param.h>

#include "cachestore/host/read/cache.h"

#define CS_DIRTY_SET_CELLS (1 << 17)

#define CS_DIRTY_SET_MAGIC UINT64_C(0x6b72616d5244524c) /* "LRDRmark" */
/* A table of release 0.1.0 has the same layout, but any value is valid in its words. */
#define CS_DIRTY_SET_UNCHECKED_MAGIC UINT64_C(0x317472775244524c) /* "LRDRwrt1" */

/*
 * Every round and every cell is a multiple of this number, and so can be checked on its own. No
 * change of one bit, of two bits, or within one byte turns such a word into another multiple.
 */
#define CS_DIRTY_SET_STEP 263
#define CS_DIRTY_SET_FIRST_ROUND CS_DIRTY_SET_STEP
/* A mark with this tag stands for every key that may be in its cell. */
#define CS_DIRTY_SET_ANY_TAG 0

/*
 * Each listing starts a new round. A mark carries the round in which it was set, and counts until
 * `oldest_round` passes that; see cachestore/runtime/dirty_expiry.h.
 */
struct cs_dirty_set_head {
	_Atomic uint64_t magic;
	_Atomic uint64_t sequence;	      /* raised after each mark */
	_Atomic uint32_t round;		      /* the round that new marks get */
	_Atomic uint32_t oldest_round;	      /* the oldest round whose marks still count */
	_Atomic uint32_t last_mark_round;     /* the round of the latest mark */
	_Atomic uint32_t last_overflow_round; /* the latest round in which a mark found no cell */
};

struct cs_dirty_set_table {
	struct cs_dirty_set_head head;
	/* Each cell comes from cs_dirty_set_cell(), or is 0 if it has never been used. */
	_Atomic uint64_t cells[CS_DIRTY_SET_CELLS];
};

struct cs_dirty_set {
	struct cs_dirty_set_table *table; /* NULL when closed; queries then find no marks */
	bool writable;
	uint64_t ino; /* of the file that was mapped */
	char path[CS_PATH_MAX];
};

static inline bool cs_dirty_set_is_valid(uint64_t word)
{
	return word % CS_DIRTY_SET_STEP == 0;
}

/*
 * Returns the cell for a mark, whose tag is the upper half of its key. The lower half has the
 * round, plus as much as makes the cell valid if the round is. That is less than the step to the
 * next.
 */
static inline uint64_t cs_dirty_set_cell(uint32_t tag, uint32_t round)
{
	const uint64_t upper = (uint64_t)tag << 32;

	return roundup(upper, CS_DIRTY_SET_STEP) + round;
}

/*
 * Maps the table of the dataset at `prefix`, read-only if it may not be written. It creates a table
 * that is missing, and with `repair` it replaces one that has the wrong size or magic number.
 */
int cs_dirty_set_open(struct cs_dirty_set *dirty, const char *cache, const char *prefix,
		      bool repair);
/* Accepts a set that is zeroed or closed. */
void cs_dirty_set_close(struct cs_dirty_set *dirty);
/* Whether the file has been deleted, replaced or ruined, so that new marks go elsewhere. */
bool cs_dirty_set_is_lost(const struct cs_dirty_set *dirty);

/* There are four kinds of key. That of a name is its cs_child_id(), and these give the others. */

/* Marks that a file's content or attributes may have changed, under any of its names. */
uint64_t cs_dirty_set_inode_key(uint64_t ino);
/* Marks that a name may belong to another directory than was listed, with other files below it. */
uint64_t cs_dirty_set_replaced_key(uint64_t name_key);
/* Marks that the files in a directory may be renamed by calls that the shim cannot see. */
uint64_t cs_dirty_set_temporary_key(uint64_t name_key);

/* Marks a key. The table must be writable. */
void cs_dirty_set_mark(struct cs_dirty_set *dirty, uint64_t key);
/* Writes the marks to the disk, so that they last through a power cut. */
int cs_dirty_set_sync(const struct cs_dirty_set *dirty);

/* Whether anything counts as marked. */
bool cs_dirty_set_any(const struct cs_dirty_set *dirty);
/* Whether a key counts as marked. */
bool cs_dirty_set_has(const struct cs_dirty_set *dirty, uint64_t key);
/* The same, but false for a key that counts only because the table has overflowed. */
bool cs_dirty_set_has_exactly(const struct cs_dirty_set *dirty, uint64_t key);
/*
 * Whether everything will still count as marked after cs_dirty_set_expire() with that ticket. With
 * a ticket of 0, it tells whether everything counts as marked at present.
 */
bool cs_dirty_set_overflows(const struct cs_dirty_set *dirty, uint32_t ticket);
/* Whether the answer for a key may rest on a damaged word. */
bool cs_dirty_set_is_damaged_for(const struct cs_dirty_set *dirty, uint64_t key);
/* Returns a number that changes after each mark. */
uint64_t cs_dirty_set_sequence(const struct cs_dirty_set *dirty);

/*
 * Keeps marks from expiring, until the caller closes the descriptor that this returns. A listing
 * may miss a write that is under way, so a writer holds this lock from before it sets its marks
 * until it has finished writing.
 */
int cs_dirty_set_lock(const struct cs_dirty_set *dirty);

#endif
