/*
 * Finds what has been mounted over an in-place dataset since its fill. The index does not describe
 * such a path, so it is covered: it passes through, as if it had been written.
 *
 * A source that is merely absent or unmounted covers nothing, and neither does one that has been
 * mounted again. That has a new device number, which stat must show.
 */
#ifndef SHIM_DATASET_OVERMOUNT_H
#define SHIM_DATASET_OVERMOUNT_H

#include "shim/base/shim.h"

#define OVERMOUNT_PATHS_MAX 32 /* with more, all of the dataset is covered */
#define OVERMOUNT_DEVICES_MAX 16

struct dataset;

/* Written with the lock, and read without. */
struct overmounts {
	_Atomic uint64_t epoch;	      /* the catalog's, at the latest check; 0 before the first */
	_Atomic uint64_t digest;      /* of the mounts that were found then */
	atomic_bool has_mounts_below; /* the prefix, whether or not they cover anything */
	atomic_uint path_count, device_count;
	_Atomic uint64_t path_keys[OVERMOUNT_PATHS_MAX]; /* as cs_child_id() gives them */
	struct {
		_Atomic uint64_t listed, current;
	} devices[OVERMOUNT_DEVICES_MAX];
};

/* Brings a loaded dataset's covers up to date. As a rule it makes no system call. */
void overmount_check(struct dataset *dataset);

static inline bool overmount_has(const struct overmounts *overmounts, uint64_t name_key)
{
	for (unsigned i = 0; i < overmounts->path_count; i++)
		if (overmounts->path_keys[i] == name_key)
			return true;
	return false;
}

/* The number that a listed device has now. */
static inline uint64_t overmount_current_device(const struct overmounts *overmounts,
						uint64_t listed)
{
	for (unsigned i = 0; i < overmounts->device_count; i++)
		if (overmounts->devices[i].listed == listed)
			return overmounts->devices[i].current;
	return listed;
}

#endif
