/*
 * Finds overmounts: whatever has been mounted over a dataset in place, or inside it, since its
 * fill. The index does not describe such a path, so calls on it pass through, as if it had a dirty
 * mark.
 *
 * A source that is merely absent or unmounted is no overmount. Nor is the same source mounted
 * again, but that has a new device number, which stat must show.
 */
#ifndef SHIM_DATASET_OVERMOUNT_H
#define SHIM_DATASET_OVERMOUNT_H

#include "shim/base/shim.h"

#define OVERMOUNT_PATHS_MAX 32 /* with more new mounts, the whole dataset passes through */
#define OVERMOUNT_DEVICES_MAX 16

struct dataset;

/* What the latest check found. It is written with the lock, and read without it. */
struct overmounts {
	_Atomic uint64_t epoch;	      /* the catalog's epoch at that check, or 0 before the first */
	_Atomic uint64_t digest;      /* a hash of the mounts that it found */
	atomic_bool has_mounts_below; /* there are mounts below the prefix, new or not */
	atomic_uint path_count, device_count;
	_Atomic uint64_t path_keys[OVERMOUNT_PATHS_MAX]; /* as cs_child_id() gives them */
	/* The devices whose numbers have changed since the fill. */
	struct {
		_Atomic uint64_t listed, current;
	} devices[OVERMOUNT_DEVICES_MAX];
};

/*
 * Brings a loaded dataset's overmounts up to date. It makes system calls only once
 * in each epoch.
 */
void overmount_check(struct dataset *dataset);

/* Whether something else has been mounted at exactly that name. */
static inline bool overmount_has(const struct overmounts *overmounts, uint64_t name_key)
{
	for (unsigned i = 0; i < overmounts->path_count; i++)
		if (overmounts->path_keys[i] == name_key)
			return true;
	return false;
}

/* Returns the present number of a device that the index has as `listed`. */
static inline uint64_t overmount_current_device(const struct overmounts *overmounts,
						uint64_t listed)
{
	for (unsigned i = 0; i < overmounts->device_count; i++)
		if (overmounts->devices[i].listed == listed)
			return overmounts->devices[i].current;
	return listed;
}

#endif
