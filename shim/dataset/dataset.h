/* One dataset, as a catalog has it. It lives as long as that catalog. */
#ifndef SHIM_DATASET_DATASET_H
#define SHIM_DATASET_DATASET_H

#include "cachestore/host/read/index.h"
#include "cachestore/host/read/slots.h"
#include "cachestore/host/runtime/access_stats.h"
#include "cachestore/host/runtime/dirty_set.h"
#include "shim/base/shim.h"
#include "shim/dataset/overmount.h"
#include "shim/fd/cache_lock.h"

/* The mappings that a dataset can lose; see fault.h. */
enum dataset_part {
	DATASET_INDEX = 1 << 0,	       /* then it is not served */
	DATASET_SLOTS = 1 << 1,	       /* then its files are misses */
	DATASET_DIRTY_SET = 1 << 2,    /* then everything counts as marked */
	DATASET_ACCESS_STATS = 1 << 3, /* then its opens are not counted */
};

struct dataset {
	/* First, so that the prefix in it never straddles a page, which slows every comparison. */
	struct cs_dataset stored;

	struct dataset *next;
	struct dataset *next_open; /* in any catalog; guarded by the lock */
	const char *prefix;
	size_t prefix_length;
	const char *source; /* NULL if the dataset's header is unreadable */
	bool in_place, immutable;
	atomic_bool pooled; /* and the agent has not failed to stand in for a source directory */
	uint64_t pin;	    /* the stamp of the index that this job keeps to, or 0 */
	bool used;     /* by this process, in this catalog or an earlier one; guarded by the lock */
	bool unpacked; /* it has members of archives, whose names the source lacks */
	struct cache_lock *in_use_lock, *pin_lock; /* guarded by the lock */

	/* The index, slots and marks are loaded at the first access. */
	atomic_int state; /* 0 before that, then 1, or why the index cannot be used */
	struct cs_index index;
	struct cs_slots slots;
	struct cs_access_stats access_stats;
	struct cs_dirty_set dirty;
	atomic_bool dirty_is_lost;    /* then everything counts as marked */
	struct overmounts overmounts; /* these count as marked too */

	struct cs_mapping access_stats_mapping, dirty_mapping; /* guarded by the lock */
	atomic_uint lost; /* the parts that have failed, in this catalog or since the last fill */

	bool is_missing; /* only the job's launcher knew of it */
	char prefix_buffer[PATH_MAX];
};

/* Call with the lock. *out is NULL if it is not ours to serve. `cache_error` condemns it. */
int dataset_open(struct dataset **out, const char *name, int cache_error);
void dataset_close(struct dataset *dataset);
/* Call with the lock. Shows that the process uses it, so that it is not evicted. */
void dataset_lock_in_use(struct dataset *dataset);

/*
 * Call these with the lock. Each stands for a dataset whose names must not turn into ENOENT: one
 * that can no longer be read, or a mapped one that was gone before this process started.
 * NULL: no memory.
 */
struct dataset *dataset_open_removed(const struct dataset *old, int error);
struct dataset *dataset_open_missing(const char *prefix);

/*
 * Call with the lock, after a fault. If the address is in a mapping of any dataset, notes the loss
 * and gives the mapping. `is_news` is set unless the dataset had lost that part before.
 */
bool dataset_note_fault(const void *address, struct cs_mapping *mapping, bool *is_first_fault);
/* Call with the lock. What has failed would fail again, at every look-up. */
void dataset_inherit_losses(struct dataset *dataset, const struct dataset *old);
/* Call after reading the index, or through an entry's pointers. Warns if that gave zeros. */
bool dataset_index_was_lost(const struct dataset *dataset);

/* 0 if the index can be used. Otherwise the user has been warned, or the error will pass. */
int dataset_load(struct dataset *dataset);
/* Whether an error says only that the process is short of descriptors or memory. */
bool dataset_error_is_shortage(int rc);

/* 0 if the source may answer for an index that cannot be read. Else the error to give. */
int dataset_forbids_source(const struct dataset *dataset);

/* Whether the prefix lies strictly below a canonical path, the root being of length 0. */
bool dataset_lies_below(const struct dataset *dataset, const char *path, size_t length);

/* Call with the lock, each second. True if the dataset is to be opened anew. */
bool dataset_check(struct dataset *dataset);

/* Whether a miss gives what the source has now, rather than the listed version or ESTALE. */
static inline bool dataset_shows_changes(const struct dataset *dataset)
{
	return dataset->in_place && !dataset->pin;
}

#endif
