/*
 * The mounts that make up an in-place prefix: the one that holds it, and those below it.
 *
 * A fill stores their fingerprints in the dataset's definition. A job that finds the same ones has
 * the listed source at its prefix, and knows that without a call to the source. A fingerprint says
 * which directory of which file system is shown, so it survives a remount, and a bind into a
 * container. Nothing here calls malloc.
 */
#ifndef CACHESTORE_HOST_READ_PREFIX_MOUNTS_H
#define CACHESTORE_HOST_READ_PREFIX_MOUNTS_H

#include "cachestore/host/base/lines.h"
#include "cachestore/host/read/dataset.h"

#define CS_KEY_MOUNTS "mounts"
/* Its value has one word for each mount: the fingerprint, and then the device number. */
#define CS_MOUNT_WORD_SIZE sizeof("0123456789abcdef:0123456789abcdef,")

struct cs_prefix_mount {
	const char *path; /* the prefix, or a mount point below it; it lasts only for the visit */
	bool is_mount_point;
	bool is_image; /* a file on a loop device */
	uint64_t fingerprint;
	uint64_t dev;
};

/* Calls `visit` for each. An automounter's placeholder is left out. */
int cs_prefix_mounts_each(const char *prefix, char buffer[CS_LINE_MAX],
			  void (*visit)(const struct cs_prefix_mount *mount, void *arg), void *arg);

/* Whether that fingerprint is stored, and if so the device number that the mount had then. */
bool cs_prefix_mounts_find(const struct cs_definition *definition, uint64_t fingerprint,
			   uint64_t *dev);

#endif
