/* Mapping held files into memory. */
#ifndef SHIM_OPS_MAP_H
#define SHIM_OPS_MAP_H

#include <sys/types.h>

#include "shim/base/shim.h"

/* As mmap, or SHIM_PASS. */
long map_file(void *address, size_t length, int protection, int flags, int fd, off_t offset);

/* -ENOMEM if that mremap would grow a mapping of a pack into another file, or else SHIM_PASS. */
long map_check_resize(const void *address, size_t old_length, size_t new_length);
/* The same for remap_file_pages, with -EINVAL. */
long map_check_rearrange(const void *address);

#endif
