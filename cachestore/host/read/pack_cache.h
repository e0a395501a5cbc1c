/*
 * The packs that a reader keeps open: a bounded set, for any number of datasets.
 *
 * Threads: all calls may overlap, as far as the owner's lock allows. For a pack that is already
 * open, cs_pack_get(), cs_pack_reaches(), cs_pack_read() and cs_pack_put() take no lock and call no
 * hook, and the read is their only system call.
 */
#ifndef CACHESTORE_HOST_READ_PACK_CACHE_H
#define CACHESTORE_HOST_READ_PACK_CACHE_H

#include <errno.h>

#include "cachestore/host/base/private_fd.h"
#include "cachestore/host/base/sys.h"
#include "cachestore/host/read/dataset.h"

#define CS_PACK_CACHE_MAX 512
#define CS_PACK_CACHE_HINTS 2048

/* Each has a cache line to itself, since every open of a file counts a reference. */
struct cs_open_pack {
	_Alignas(64) atomic_uint refs; /* one is the cache's, while `listed` */
	struct cs_private_fd descriptor;
	uint64_t dataset_seed;
	uint32_t number, alignment;
	_Atomic uint64_t size; /* when it was last looked at */
	bool taken, listed;    /* guarded by the lock */
};

/* Empty when zeroed. */
struct cs_pack_table {
	struct cs_open_pack packs[CS_PACK_CACHE_MAX];
	/* Where each pack was last found. A dataset's numbers are close, so they seldom clash. */
	struct cs_open_pack *_Atomic hints[CS_PACK_CACHE_HINTS];
	unsigned used_limit, next_victim; /* guarded by the lock */
};

/*
 * The hooks are all that differs between the shim and the tools. The shim's threads share one
 * cache, and its descriptors must stay out of the program's way. A tool has a cache for each thread
 * that reads, with plain descriptors; see cachestore/read/file_reader.h.
 */
struct cs_pack_cache {
	struct cs_pack_table *table;

	/* The lock must allow nesting. */
	void (*lock)(void);
	void (*unlock)(void);

	/* The rest are called with the lock. */

	/* Returns how many packs may be open, from 1 to CS_PACK_CACHE_MAX. */
	unsigned (*capacity)(const struct cs_pack_cache *cache);
	/* Takes over `fd`, and closes it on failure. */
	int (*adopt)(const struct cs_pack_cache *cache, struct cs_private_fd *out, int fd);
	void (*close)(struct cs_private_fd *descriptor);
};

/* Takes a reference. Errors are those of cs_pack_open(), and -EMFILE if every pack is in use. */
int cs_pack_get(struct cs_open_pack **out, const struct cs_pack_cache *cache,
		const struct cs_dataset *dataset, uint32_t number);
/* Accepts NULL. */
void cs_pack_put(const struct cs_pack_cache *cache, struct cs_open_pack *pack);

/* Asks the kernel for the pack's size, and returns that. It is 0 if the kernel will not say. */
uint64_t cs_pack_measure(const struct cs_pack_cache *cache, struct cs_open_pack *pack);

/* Whether the pack has `end` bytes. Its writer may have appended since it was last measured. */
static inline bool cs_pack_reaches(const struct cs_pack_cache *cache, struct cs_open_pack *pack,
				   uint64_t end)
{
	return pack->size >= end || cs_pack_measure(cache, pack) >= end;
}

/*
 * Reads all of a range. -EFAULT is the caller's fault, and any other error is damage. It is inline
 * so that the shim enters the kernel without a call.
 */
static inline int cs_pack_read(const struct cs_open_pack *pack, void *data, size_t length,
			       uint64_t offset)
{
	for (size_t done = 0; done < length;) {
		const int fd = cs_private_fd_get(&pack->descriptor);
		const long n = SYS(pread64, fd, (char *)data + done, length - done, offset + done);

		if (cs_private_fd_get(&pack->descriptor) != fd || n == -EINTR)
			continue;
		if (n <= 0)
			return n == 0 ? -EBADMSG : (int)n;
		done += n;
	}
	return 0;
}

/* Closes each pack that a fill has removed, now or at its last put, so that its space returns. */
void cs_pack_cache_drop_removed(const struct cs_pack_cache *cache);
/* Closes the packs that nobody is using. Returns whether there were any. */
bool cs_pack_cache_drop_idle(const struct cs_pack_cache *cache);

#endif
