/*
 * Writes and removes large files. A file is written as a draft in the dataset's scratch directory,
 * and reaches its slot only once it is whole and synced.
 */
#ifndef CACHESTORE_WRITE_LARGE_WRITER_H
#define CACHESTORE_WRITE_LARGE_WRITER_H

#include "cachestore/host/read/large.h"
#include "cachestore/host/read/slots.h"

#define CS_LARGE_ALIGNMENT 65536 /* the largest page or block that direct writes may meet */

/* Returns a descriptor on a draft, for the calls below. Writes may overlap, in any order. */
int cs_large_begin(const struct cs_dataset *dataset, uint64_t id, uint64_t size);

int cs_large_write(int fd, const void *data, size_t length, uint64_t offset);

/*
 * Returns a second descriptor on a draft of `size` bytes, whose writes pass the page cache by. Not
 * every file system has that. Close it before the draft is finished.
 */
int cs_large_open_direct(const struct cs_dataset *dataset, uint64_t id, uint64_t size);

/* Whether a write may go through that descriptor. */
static inline bool cs_large_is_aligned(const void *data, size_t length, uint64_t offset)
{
	return ((uintptr_t)data | length | offset) % CS_LARGE_ALIGNMENT == 0;
}

/*
 * Makes the draft a durable, private file and fills its slot. Closes `fd`, and discards the draft
 * on failure.
 */
int cs_large_finish(int fd, struct cs_slots *slots, const struct cs_entry *entry,
		    uint64_t checksum);

void cs_large_discard(int fd, const struct cs_dataset *dataset, uint64_t id);

/*
 * Returns a descriptor on a file that has no name, for a copy that is not to be cached. Any reader
 * may make one. -ENOSPC: the disk would fall below the dataset's floor.
 */
int cs_large_begin_nameless(const struct cs_dataset *dataset, uint64_t size);

/* Gives a whole copy what cs_large_identify() reads, where that can be done. */
void cs_large_label(int fd, const struct cs_dataset *dataset, const struct cs_entry *entry);

/* Opens it to the dataset's group, or makes it private; see permissions.h. */
int cs_large_set_shared(const struct cs_dataset *dataset, uint64_t id, bool shared);

/* Its slot has been emptied. */
int cs_large_remove(const struct cs_dataset *dataset, uint64_t id);

/* Removes each large file whose id `wanted` refuses. Returns how many. */
int cs_large_prune(const struct cs_dataset *dataset, bool (*wanted)(uint64_t id, void *arg),
		   void *arg);

#endif
