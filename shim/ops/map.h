/*
 * Memory mappings of virtual descriptors. Each function returns a result or a negative errno, or
 * SHIM_PASS if the kernel is to handle the call.
 */
#ifndef SHIM_OPS_MAP_H
#define SHIM_OPS_MAP_H

#include <sys/types.h>

#include "shim/base/shim.h"

/* As mmap. */
long map_file(void *address, size_t length, int protection, int flags, int fd, off_t offset);

/*
 * Call this before mremap. It returns -ENOMEM if the call would grow a mapping of a pack, which
 * would expose the next file's bytes.
 */
long map_check_resize(const void *address, size_t old_length, size_t new_length);

/*
 * Call this before remap_file_pages. It returns -EINVAL for a mapping of a pack, for the same
 * reason.
 */
long map_check_rearrange(const void *address);

#endif
