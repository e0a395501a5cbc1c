/*
 * The queries on an index that only the tools need: the full path of a name, and whether the whole
 * index is valid.
 *
 * Errors:  0, or -EBADMSG if the index is damaged.
 * Threads: calls may overlap each other, and the look-ups of cachestore/host/read/index.h.
 */
#ifndef CACHESTORE_READ_INDEX_QUERY_H
#define CACHESTORE_READ_INDEX_QUERY_H

#include "cachestore/host/read/index.h"

/* Reads the whole index, and compares it with its checksums. */
int cs_index_verify(const struct cs_index *index);

/* The same, for just the layer in `fd`, whose tail is valid. It may also fail as mmap() does. */
int cs_index_verify_file(int fd);

/*
 * Gets the entry at a position that came from cs_scan_tell() or cs_index_locate(). It also gets the
 * entry's path from the root, unless `path` is NULL.
 */
int cs_index_at(const struct cs_index *index, uint64_t position, struct cs_entry *out,
		char path[PATH_MAX]);

/* Gets the current name's path from the root. The scan must have begun with cs_scan_all(). */
int cs_scan_path(const struct cs_scan *scan, char path[PATH_MAX]);

#endif
