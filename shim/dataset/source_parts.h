/*
 * Speeds up the reads of a large file in a source directory, of which the cache has a part.
 *
 * The program has a real descriptor on the source's file, as on any miss. So its locks, its
 * mappings and whatever it has the kernel read work as they would without the cache. Only a plain
 * read takes its bytes from the cache, where that has them. Calls may overlap.
 */
#ifndef SHIM_DATASET_SOURCE_PARTS_H
#define SHIM_DATASET_SOURCE_PARTS_H

#include <sys/uio.h>

#include "shim/dataset/miss.h"

/*
 * As pread on the program's `fd`, or as read if `at` is NULL. It returns SHIM_PASS, with the offset
 * unmoved, if the cache lacks the first byte or the source's file has changed.
 */
long source_parts_read(struct miss_range_cache *kept, const struct listed_file *listed, int fd,
		       struct iovec buffer, const off_t *at);

#endif
