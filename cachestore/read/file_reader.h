/*
 * The reader of cachestore/host/read/reader.h, as a tool uses it.
 *
 * Threads: a cache of packs that is made here has no lock, so calls on it must not overlap.
 */
#ifndef CACHESTORE_READ_FILE_READER_H
#define CACHESTORE_READ_FILE_READER_H

#include "cachestore/host/read/reader.h"

/* Enough for a reader that goes through one directory, or serves one request. */
#define CS_PACK_CACHE_SMALL 16

/*
 * Makes a cache of up to `capacity` packs, which is at most CS_PACK_CACHE_MAX. `prepare` may be
 * NULL, and is given the descriptor of each pack that enters the cache. NULL: there is no memory.
 */
struct cs_pack_cache *cs_pack_cache_create(unsigned capacity, void (*prepare)(int fd, void *arg),
					   void *arg);
/* Every extent must have been closed. Accepts NULL. */
void cs_pack_cache_destroy(struct cs_pack_cache *cache);

/* The descriptor that has an open extent's bytes. It stays open for as long as the extent does. */
static inline int cs_extent_fd(const struct cs_extent *extent)
{
	return extent->pack ? cs_private_fd_get(&extent->pack->descriptor) : extent->fd;
}

/* Whether a file's bytes can be opened. Its slot alone may name a pack or a drive that is lost. */
bool cs_reader_has(const struct cs_pack_cache *packs, struct cs_slots *slots,
		   const struct cs_entry *entry);
/*
 * Reads a range within a file. If that is all of the file, it is also checked against its checksum.
 * Errors are those of cs_reader_open().
 */
int cs_reader_read(const struct cs_pack_cache *packs, struct cs_slots *slots,
		   const struct cs_entry *entry, void *data, size_t length, uint64_t offset);

#endif
