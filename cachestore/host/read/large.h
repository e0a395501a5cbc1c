/*
 * Large files, which stand alone: one local file each, with nothing in it but the source's bytes,
 * so that a program can be given a real descriptor.
 */
#ifndef CACHESTORE_HOST_READ_LARGE_H
#define CACHESTORE_HOST_READ_LARGE_H

#include "cachestore/host/read/entry.h"
#include "cachestore/host/read/slots.h"

#define CS_LARGE_MIN (4 << 20)
#define CS_LARGE_ALIGNMENT 65536 /* the largest page or block that direct writes may meet */

/* The mode of such a file. The sticky bit, which means nothing here, makes it easy to tell. */
#define CS_LARGE_MODE 01400
#define CS_LARGE_SHARED_MODE 01444

/* Returns a descriptor, opened for reading with just `flags`. -EBADMSG: it has the wrong size. */
int cs_large_open(const struct cs_dataset *dataset, const struct cs_entry *entry, int flags);
/*
 * Tells what an open large file is a copy of, to a process that has only the descriptor.
 * Fails where the cache's file system has no extended attributes.
 */
int cs_large_identify(int fd, uint64_t *dataset_seed, struct cs_entry *entry);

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
