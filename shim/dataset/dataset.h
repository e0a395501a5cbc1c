/* One dataset, as a view has it. It lives as long as that view. */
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
enum mount_part {
	MOUNT_INDEX = 1 << 0, /* then it is not served */
	MOUNT_SLOTS = 1 << 1, /* then its files are misses */
	MOUNT_MARKS = 1 << 2, /* then everything counts as marked */
	MOUNT_USAGE = 1 << 3, /* then its opens are not counted */
};

struct mount {
	/* First, so that the prefix in it never straddles a page, which slows every comparison. */
	struct cs_dataset dataset;

	struct mount *next;
	struct mount *next_open; /* in any view; guarded by the lock */
	const char *prefix;
	size_t prefix_length;
	const char *source; /* NULL if the dataset's header is unreadable */
	bool in_place, immutable;
	atomic_bool pooled; /* and the agent has not failed to stand in for a source directory */
	uint64_t pin;	    /* the stamp of the index that this job keeps to, or 0 */
	bool used;     /* by this process, in this view or an earlier one; guarded by the lock */
	bool unpacked; /* it has members of archives, whose names the source lacks */
	struct cache_lock *presence, *pin_hold; /* guarded by the lock */

	/* The index, slots and marks are loaded at the first access. */
	atomic_int state; /* 0 before that, then 1, or why the index cannot be used */
	struct cs_index index;
	struct cs_slots slots;
	struct cs_access_stats usage;
	struct cs_dirty_set written;
	atomic_bool written_is_lost;  /* then everything counts as marked */
	struct overmounts overmounts; /* these count as marked too */

	struct cs_mapping usage_mapping, written_mapping; /* guarded by the lock */
	atomic_uint lost; /* the parts that have failed, in this view or since the last fill */

	bool is_missing; /* only the job's launcher knew of it */
	char spelled_prefix[PATH_MAX];
};

/* Call with the lock. *out is NULL if it is not ours to serve. `cache_error` condemns it. */
int mount_open(struct mount **out, const char *name, int cache_error);
void mount_close(struct mount *mount);
/* Call with the lock. Shows that the process uses it, so that it is not evicted. */
void mount_attend(struct mount *mount);

/*
 * Call these with the lock. Each stands for a dataset whose names must not turn into ENOENT: one
 * that can no longer be read, or a mapped one that was gone before this process started.
 * NULL: no memory.
 */
struct mount *mount_open_removed(const struct mount *old, int error);
struct mount *mount_open_missing(const char *prefix);

/*
 * Call with the lock, after a fault. If the address is in a mapping of any dataset, notes the loss
 * and gives the mapping. `is_news` is set unless the dataset had lost that part before.
 */
bool mount_lose(const void *address, struct cs_mapping *mapping, bool *is_news);
/* Call with the lock. What has failed would fail again, at every look-up. */
void mount_inherit_losses(struct mount *mount, const struct mount *old);
/* Call after reading the index, or through an entry's pointers. Warns if that gave zeros. */
bool mount_index_was_lost(const struct mount *mount);

/* 0 if the index can be used. Otherwise the user has been warned, or the error will pass. */
int mount_load(struct mount *mount);
/* Whether an error says only that the process is short of descriptors or memory. */
bool mount_error_is_shortage(int rc);

/* 0 if the source may answer for an index that cannot be read. Else the error to give. */
int mount_forbids_source(const struct mount *mount);

/* Whether the prefix lies strictly below a canonical path, the root being of length 0. */
bool mount_lies_below(const struct mount *mount, const char *path, size_t length);

/* Call with the lock, each second. True if the dataset is to be opened anew. */
bool mount_check(struct mount *mount);

/* Whether a miss gives what the source has now, rather than the listed version or ESTALE. */
static inline bool mount_shows_changes(const struct mount *mount)
{
	return mount->in_place && !mount->pin;
}

#endif
