/*
 * Writes and removes large files, which are stored one to a file and not in packs.
 *
 * A large file is first written as a draft in the dataset's scratch directory. Its slot points to
 * it only once it is complete, synced and renamed, so a reader never sees a part of one.
 *
 * Errors: a negative errno. Except for a nameless copy, the caller holds the dataset's write lock.
 */
#ifndef CACHESTORE_WRITE_LARGE_WRITER_H
#define CACHESTORE_WRITE_LARGE_WRITER_H

#include "cachestore/host/read/large.h"
#include "cachestore/host/read/slots.h"

/* Direct writes are aligned to this, which is the largest page or block size that they may meet. */
#define CS_LARGE_ALIGNMENT 65536

/*
 * Creates a draft for the file with that id, and returns its descriptor. End the draft with
 * cs_large_finish() or cs_large_discard().
 */
int cs_large_begin(const struct cs_dataset *dataset, uint64_t id, uint64_t size);

/* Writes a part of a draft. Several threads may do so at once, and the parts come in any order. */
int cs_large_write(int fd, const void *data, size_t length, uint64_t offset);

/*
 * Returns a second descriptor for a draft of `size` bytes, whose writes bypass the page cache. This
 * fails on a file system that has no direct writes. Close it before the draft is finished.
 */
int cs_large_open_direct(const struct cs_dataset *dataset, uint64_t id, uint64_t size);

/* Returns whether a write is aligned well enough to go through that second descriptor. */
static inline bool cs_large_is_aligned(const void *data, size_t length, uint64_t offset)
{
	return (uintptr_t)data % CS_LARGE_ALIGNMENT == 0 && length % CS_LARGE_ALIGNMENT == 0 &&
	       offset % CS_LARGE_ALIGNMENT == 0;
}

/*
 * Makes the draft a durable large file that only its owner may read, and points its slot at it.
 * This always closes `fd`, and removes the draft if it fails.
 */
int cs_large_finish(int fd, struct cs_slots *slots, const struct cs_entry *entry,
		    uint64_t checksum);

/* Closes `fd`, and removes the draft. */
void cs_large_discard(int fd, const struct cs_dataset *dataset, uint64_t id);

/*
 * Returns the descriptor of a new file that has no name, for a copy that will not be cached. Any
 * user who can read the dataset may call this.
 * -ENOSPC: the copy would leave less free space than the dataset's min_free.
 */
int cs_large_begin_nameless(const struct cs_dataset *dataset, uint64_t size);

/*
 * Gives a complete copy the mode, the times and the extended attribute by which cs_large_identify()
 * and its callers recognise it. It skips whatever the file system does not support.
 */
void cs_large_label(int fd, const struct cs_dataset *dataset, const struct cs_entry *entry);

/* Lets the dataset's group read a large file, or makes it private again; see permissions.h. */
int cs_large_set_shared(const struct cs_dataset *dataset, uint64_t id, bool shared);

/* Removes a large file. The caller must empty its slot first. */
int cs_large_remove(const struct cs_dataset *dataset, uint64_t id);

/*
 * Removes each large file for whose id `wanted` returns false, and any stray file that readers
 * would not open. Returns how many files it removed.
 */
int cs_large_prune(const struct cs_dataset *dataset, bool (*wanted)(uint64_t id, void *arg),
		   void *arg);

#endif
