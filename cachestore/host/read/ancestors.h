/*
 * The attributes of the directories above an in-place prefix, as far up as the source's mount goes.
 * With them, a job on an immutable dataset resolves paths without a call to the source. They are
 * stored in the dataset's definition. Nothing here calls malloc.
 */
#ifndef CACHESTORE_HOST_READ_ANCESTORS_H
#define CACHESTORE_HOST_READ_ANCESTORS_H

#include "cachestore/host/read/dataset.h"
#include "cachestore/host/read/entry.h"

#define CS_KEY_ANCESTOR "ancestor"

/*
 * Each ancestor has one value of that key. It holds the length of the ancestor's path and then
 * these fields of its entry, all in hexadecimal with colons between.
 */
/* clang-format off */
#define CS_ANCESTOR_FIELDS(X) \
	X(dev); X(ino); X(mode); X(nlink); X(uid); X(gid); X(size); X(blocks); \
	X(mtime.tv_sec); X(mtime.tv_nsec); X(ctime.tv_sec); X(ctime.tv_nsec)
/* clang-format on */

/* Finds the ancestor whose path is the first `length` bytes of the prefix, if it is recorded. */
bool cs_ancestors_find(const struct cs_definition *definition, size_t length, struct cs_entry *out);

#endif
