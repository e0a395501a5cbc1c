/*
 * Reads cached files in the tools. It supplies the cache of open packs that the reader in
 * cachestore/host/read/reader.h needs, and has shortcuts for the reader's common uses.
 *
 * Threads: a pack cache that is created here has no lock, so calls that use it must not overlap.
 */
#ifndef CACHESTORE_READ_FILE_READER_H
#define CACHESTORE_READ_FILE_READER_H

#include "cachestore/host/read/reader.h"

/* This capacity is enough for a reader that goes through one directory, or serves one request. */
#define CS_PACK_CACHE_SMALL 16

/*
 * Creates a cache that keeps up to `capacity` packs open, which must be at most CS_PACK_CACHE_MAX.
 * Unless `prepare` is NULL, it is called with the descriptor of each pack that enters the cache.
 * Returns NULL if there is no memory.
 */
struct cs_pack_cache *cs_pack_cache_create(unsigned capacity, void (*prepare)(int fd, void *arg),
					   void *arg);
/* Closes the packs and frees the cache. Every extent must be closed first. Accepts NULL. */
void cs_pack_cache_destroy(struct cs_pack_cache *cache);

/* Returns the descriptor from which to read an extent. It is valid until the extent is closed. */
static inline int cs_extent_fd(const struct cs_extent *extent)
{
	return extent->pack ? cs_private_fd_get(&extent->pack->descriptor) : extent->fd;
}

/*
 * Returns whether a file's cached bytes can be opened. The slot alone cannot tell that, because it
 * may point to a pack or a drive that has been lost.
 */
bool cs_reader_has(const struct cs_pack_cache *packs, struct cs_slots *slots,
		   const struct cs_entry *entry);

/* A complete large file has no table that can be read, so no part of it can be checked alone. */
#define CS_READER_NO_TABLE (-ENOKEY)

/*
 * Reads a range, which must lie within the file, and checks it against the stored checksums. A
 * partial file will do if it has that range. -EBADMSG: the bytes do not match. Other errors are
 * CS_READER_NO_TABLE, and those of cs_reader_open() and of the read.
 */
int cs_reader_read(const struct cs_pack_cache *packs, struct cs_slots *slots,
		   const struct cs_entry *entry, void *data, size_t length, uint64_t offset);

/*
 * Returns whether an error from reading a cached file means that it is damaged. A file that is
 * missing is not, if it may be on a drive that is away.
 */
bool cs_reader_is_damage(const struct cs_dataset *dataset, int rc);

#endif
