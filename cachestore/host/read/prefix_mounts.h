/*
 * The mounts that make up an in-place prefix: the one that holds it, and those below it.
 *
 * A fill stores their fingerprints in the dataset's definition. A job that finds the same ones has
 * the listed source at its prefix, and knows that without a call to the source. A fingerprint says
 * which directory of which file system is mounted, so it stays the same after a remount, and after
 * a bind mount into a container. Nothing here calls malloc.
 */
#ifndef CACHESTORE_HOST_READ_PREFIX_MOUNTS_H
#define CACHESTORE_HOST_READ_PREFIX_MOUNTS_H

#include "cachestore/host/base/lines.h"
#include "cachestore/host/read/dataset.h"

#define CS_KEY_MOUNTS "mounts"
/* That key's value has one word for each mount: its fingerprint, and then its device number. */
#define CS_MOUNT_WORD_SIZE sizeof("0123456789abcdef:0123456789abcdef,")

struct cs_prefix_mount {
	/* The prefix, or a mount point below it. It is valid only during the call of `visit`. */
	const char *path;
	bool is_mount_point; /* false if the prefix lies deeper within its mount */
	bool is_image;	     /* the file system is an image file on a loop device */
	uint64_t fingerprint;
	uint64_t dev;
};

/*
 * Calls `visit` for each mount of a prefix, but not for an automounter's placeholder. `buffer` is
 * scratch space. -E2BIG: there are too many mounts above the prefix.
 */
int cs_prefix_mounts_each(const char *prefix, char buffer[CS_LINE_MAX],
			  void (*visit)(const struct cs_prefix_mount *mount, void *arg), void *arg);

/* Whether the definition has that fingerprint. If so, `*dev` is the mount's device at the fill. */
bool cs_prefix_mounts_find(const struct cs_definition *definition, uint64_t fingerprint,
			   uint64_t *dev);

#endif
