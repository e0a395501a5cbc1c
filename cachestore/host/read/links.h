/*
 * The rules for following a symbolic link in a path, which are the kernel's. Nothing here makes a
 * system call.
 *
 * There are two walks that use them. The shim's, in shim/path/walk.c, also leaves the dataset for
 * real directories and /proc, and checks names at the source. The tools', in
 * cachestore/read/resolve.c, asks only the index.
 */
#ifndef CACHESTORE_HOST_READ_LINKS_H
#define CACHESTORE_HOST_READ_LINKS_H

#include <errno.h>
#include <string.h>

#define CS_LINKS_MAX 40

/*
 * Counts a link that is about to be followed. -ELOOP: it is one too many. -ENOENT: its target is
 * empty.
 */
static inline int cs_link_count_one(unsigned *links, size_t target_length)
{
	*links += 1;
	if (*links > CS_LINKS_MAX)
		return -ELOOP;
	return target_length == 0 ? -ENOENT : 0;
}

/*
 * Puts a link's target in front of `*rest`, the part of the path after the link. The result is in
 * `buffer`, where `*rest` may already be. The walk goes on from the link's directory, or from the
 * root if the result starts with a slash.
 */
static inline int cs_link_splice(const char **rest, char *buffer, size_t size, const char *target,
				 size_t target_length)
{
	const size_t rest_size = strlen(*rest) + 1;

	if (target_length + rest_size > size)
		return -ENAMETOOLONG;
	memmove(buffer + target_length, *rest, rest_size);
	memcpy(buffer, target, target_length);
	*rest = buffer;
	return 0;
}

#endif
