/* Gives the large files that format 1 stored, or whose tables were lost, their tables. */
#ifndef CACHESTORE_SPACE_CONVERT_H
#define CACHESTORE_SPACE_CONVERT_H

#include "cachestore/space/reclaim.h"

/*
 * Reads each complete large file that has no table, and writes one. A file that does not match the
 * checksum in its slot is dropped instead, and is added to `lost_files`. A file for whose table the
 * disk has no room stays as it is. The rules of reclaim.h apply, and a kill at any step is safe.
 */
int cs_convert_large(const struct cs_index *index, struct cs_slots *slots, uint64_t *lost_files);

#endif
