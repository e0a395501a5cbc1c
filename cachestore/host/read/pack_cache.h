/*
 * The packs that a reader keeps open: a bounded set, for any number of datasets.
 *
 * Threads: all calls may overlap, provided that the owner's hooks really lock. For a pack that is
 * already open, cs_pack_get(), cs_pack_reaches(), cs_pack_read() and cs_pack_put() take no lock and
 * call no hook, and the read is their only system call.
 */
#ifndef CACHESTORE_HOST_READ_PACK_CACHE_H
#define CACHESTORE_HOST_READ_PACK_CACHE_H

#include <errno.h>

#include "cachestore/host/base/private_fd.h"
#include "cachestore/host/base/sys.h"
#include "cachestore/host/read/dataset.h"

#define CS_PACK_CACHE_MAX 512
#define CS_PACK_CACHE_HINTS 2048

/*
 * An entry of the cache. Each has a processor's cache line to itself, since every open of a file
 * changes a count of references.
 */
struct cs_open_pack {
	_Alignas(64) atomic_uint refs;
	struct cs_private_fd descriptor;
	uint64_t dataset_seed;
	uint32_t number, alignment;
	_Atomic uint64_t size; /* when it was last measured */
	uint64_t changed_at;   /* its ctime when it was opened, in nanoseconds */
	bool is_direct;	       /* the descriptor has O_DIRECT */

	/* What the pack's file system is thought to offer. Only the cache's owner uses these. */
	bool has_nowait;
	atomic_bool has_cachestat, has_dontcache;
	atomic_bool has_readahead; /* it was last turned on */
	atomic_uint direct_alignment;

	/* These are guarded by the lock. */
	bool is_allocated; /* the entry holds a pack, which has not been closed yet */
	bool is_cached;	   /* a search may find it, and one of its references is the cache's */
};

/* It is empty when zeroed. */
struct cs_pack_table {
	struct cs_open_pack packs[CS_PACK_CACHE_MAX];
	/*
	 * The entry in which each pack was last found, by a hash of its dataset and number. The
	 * numbers of one dataset's packs are close together, so they seldom collide.
	 */
	struct cs_open_pack *_Atomic hints[CS_PACK_CACHE_HINTS];

	/* These are guarded by the lock. */
	unsigned used_limit;  /* no entry from this one on has ever been used */
	unsigned next_victim; /* where the search for an idle pack goes on */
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

	/* The other hooks are called with the lock held. */

	/* Returns how many packs may be open, from 1 to CS_PACK_CACHE_MAX. */
	unsigned (*capacity)(const struct cs_pack_cache *cache);
	/* Takes over `fd`, and closes it on failure. */
	int (*adopt)(const struct cs_pack_cache *cache, struct cs_private_fd *out, int fd);
	void (*close)(struct cs_private_fd *descriptor);
	/*
	 * Sees a pack that cs_pack_get() has just opened, before any other thread. It may be NULL.
	 */
	void (*prepare)(struct cs_open_pack *pack);
};

/*
 * Takes a reference on a pack, and opens it if need be. The errors are those of cs_pack_open(), and
 * -EMFILE if the cache is full of packs that are in use.
 */
int cs_pack_get(struct cs_open_pack **out, const struct cs_pack_cache *cache,
		const struct cs_dataset *dataset, uint32_t number);
/*
 * The same, for an open pack once more, with O_DIRECT. That takes an entry of its own, so the
 * capacity bounds both kinds of descriptor. -EINVAL: the file system has no O_DIRECT. -ENOENT:
 * there is no /proc.
 */
int cs_pack_get_direct(struct cs_open_pack **out, const struct cs_pack_cache *cache,
		       const struct cs_open_pack *pack);
/* Drops a reference. It accepts NULL. */
void cs_pack_put(const struct cs_pack_cache *cache, struct cs_open_pack *pack);

/* Asks the kernel for the pack's size, records it, and returns it. On failure the size is 0. */
uint64_t cs_pack_measure(const struct cs_pack_cache *cache, struct cs_open_pack *pack);

/* Whether the pack has at least `end` bytes. Its writer may have appended since it was measured. */
static inline bool cs_pack_reaches(const struct cs_pack_cache *cache, struct cs_open_pack *pack,
				   uint64_t end)
{
	return pack->size >= end || cs_pack_measure(cache, pack) >= end;
}

/*
 * Reads all of a range. -EFAULT means a bad buffer, and any other error means damage. This function
 * is inline so that the shim enters the kernel without a call.
 */
static inline int cs_pack_read(const struct cs_open_pack *pack, void *data, size_t length,
			       uint64_t offset)
{
	for (size_t done = 0; done < length;) {
		const int fd = cs_private_fd_get(&pack->descriptor);
		const long n = SYS(pread64, fd, (char *)data + done, length - done, offset + done);

		/* If the descriptor moved meanwhile, the number may have meant another file. */
		if (cs_private_fd_get(&pack->descriptor) != fd || n == -EINTR)
			continue;
		if (n < 0)
			return (int)n;
		if (n == 0)
			return -EBADMSG;
		done += n;
	}
	return 0;
}

/*
 * Closes each pack that a writer has removed, so that its disk space is freed. A pack that is in
 * use is closed with its last reference.
 */
void cs_pack_cache_drop_removed(const struct cs_pack_cache *cache);
/* Closes the packs that nobody is using. Returns whether there were any. */
bool cs_pack_cache_drop_idle(const struct cs_pack_cache *cache);

#endif
