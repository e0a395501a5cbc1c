/*
 * Estimates the working set of the jobs that share some memory: how many bytes of packs they read
 * before they come back to the same ones. For shuffled epochs that is all that an epoch reads, from
 * any number of datasets and by any number of processes. Bytes count in whole pages, as they do in
 * the page cache.
 *
 * While jobs read only what they have not read before, the estimate is 0.
 *
 * Each user has one run-time file of working sets for each cache, which processes share through a
 * mapping. Damage to it gives a wrong estimate for a while, and nothing worse.
 *
 * Threads: all calls may overlap, across processes too. Only the opening makes a system call.
 */
#ifndef CACHESTORE_HOST_RUNTIME_WORKING_SET_H
#define CACHESTORE_HOST_RUNTIME_WORKING_SET_H

#include <time.h>

#include "cachestore/host/base/mapping.h"

struct cs_working_set;

/*
 * Maps the calling user's file of working sets, for the caller to unmap. It makes one if need be.
 */
int cs_working_sets_open(struct cs_mapping *out, const char *cache);

/*
 * Returns the working set of the memory that has that id and a size of `limit` bytes. `now` is in
 * seconds. Call it again every so often, since a set that nobody asks for is soon given up.
 */
struct cs_working_set *cs_working_set_find(struct cs_mapping sets, uint64_t id, uint64_t limit,
					   time_t now);

/*
 * Notes a read of `length` bytes, which must not be 0. `file` is a hash that stands for the pack.
 */
void cs_working_set_touch(struct cs_working_set *set, uint64_t file, uint64_t offset,
			  uint64_t length);

/* Notes that such a read has needed the drive. */
void cs_working_set_note_cold(struct cs_working_set *set, uint64_t file, uint64_t offset,
			      uint64_t length);

/* Returns the estimate, in bytes. */
uint64_t cs_working_set_size(const struct cs_working_set *set);

/*
 * Whether too little of the set is found in memory. That is so from when the part falls well below
 * `wanted` bytes until it reaches them, so that the noise of the estimate starts no refill.
 */
bool cs_working_set_needs_refill(struct cs_working_set *set, uint64_t wanted);

#endif
