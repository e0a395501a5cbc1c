/*
 * What only the tools ask of an index: the paths of its names, and whether all of it is valid.
 * These calls may overlap, as those in cachestore/host/read/index.h may.
 */
#ifndef CACHESTORE_READ_INDEX_QUERY_H
#define CACHESTORE_READ_INDEX_QUERY_H

#include "cachestore/host/read/index.h"

/* Reads all of the index against its checksum. */
int cs_index_verify(const struct cs_index *index);

/* Finds the name at a position from cs_scan_tell() or cs_index_locate(). `path` may be NULL. */
int cs_index_at(const struct cs_index *index, uint64_t position, struct cs_entry *out,
		char path[PATH_MAX]);

/* The current name's path from the root, in a scan of everything. */
int cs_scan_path(const struct cs_scan *scan, char path[PATH_MAX]);

#endif
