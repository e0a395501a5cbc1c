/*
 * The reader: it goes from a file's entry in the index to its cached bytes. The shim and the tools
 * all read through it.
 *
 * A writer may move or evict a file at any time. An extent that is open goes on giving the right
 * bytes, since packs and large files are never rewritten.
 *
 * Threads: the rules of pack_cache.h apply. That cache's lock also guards the mapping of slots.
 */
#ifndef CACHESTORE_HOST_READ_READER_H
#define CACHESTORE_HOST_READ_READER_H

#include "cachestore/host/read/entry.h"
#include "cachestore/host/read/pack_cache.h"
#include "cachestore/host/read/slots.h"

/* Where a cached file's bytes are: from `slot.offset` on, in either `pack` or `fd`. */
struct cs_extent {
	struct cs_slot slot;	   /* as it was last read; it is set on failure too */
	struct cs_open_pack *pack; /* a reference on a cached pack, or NULL */
	int fd;		    /* without a `pack`, a descriptor that the extent owns; otherwise -1 */
	uint32_t alignment; /* zeros follow the bytes, up to a multiple of this */
	bool is_cut_short;  /* after -EBADMSG: the pack ends before the file does */
};

/* Reads the slot of a file, and maps its segment first if need be. */
int cs_reader_get_slot(struct cs_slot *out, const struct cs_pack_cache *packs,
		       struct cs_slots *slots, uint64_t id);

/*
 * Opens the bytes of a regular file that is not empty. A large file gets a descriptor of its own,
 * which is opened with `flags`. A file in a pack normally gets a reference on the cached pack. It
 * gets a new descriptor on the pack if `needs_own_fd` is set, or if every cached pack is in use.
 *
 * -ENODATA: the file is not cached. -ENOENT: its pack or large file is missing. -EBADMSG: its slot,
 * pack or large file is damaged.
 */
int cs_reader_open(struct cs_extent *out, const struct cs_pack_cache *packs, struct cs_slots *slots,
		   const struct cs_entry *entry, int flags, bool needs_own_fd);
/* Accepts an extent that failed to open, or is closed. */
void cs_reader_close(struct cs_extent *extent, const struct cs_pack_cache *packs);

#endif
