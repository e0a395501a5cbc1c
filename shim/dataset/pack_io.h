/*
 * The ways to read a range of an open pack, other than a plain cs_pack_read(). Each copes with a
 * kernel, a file system or a seccomp filter that lacks what it would rather use. None of them
 * checks the bytes. All calls may overlap.
 */
#ifndef SHIM_DATASET_PACK_IO_H
#define SHIM_DATASET_PACK_IO_H

#include <sys/uio.h>

#include "cachestore/host/base/format.h"
#include "cachestore/host/read/pack_cache.h"
#include "shim/base/linux.h"

/* A range of a pack. Its length is not 0. */
struct pack_range {
	struct cs_open_pack *pack;
	uint64_t offset;
	size_t length;
};

enum pack_residency {
	PACK_RESIDENT, /* all of the range is in the page cache, or on its way there */
	PACK_ABSENT,   /* some of it is not */
	PACK_UNKNOWN,
};

static inline bool pack_io_is_page_aligned(const struct cs_open_pack *pack)
{
	return pack->alignment > CS_OFFSET_UNIT;
}

/* Finds what a pack's file system can do, and turns the kernel's readahead off for it. */
void pack_io_prepare(struct cs_open_pack *pack);

/* Turns the kernel's readahead on or off, also for the processes that share the descriptor. */
void pack_io_set_readahead(struct cs_open_pack *pack, bool is_on);

/* Asks the kernel, and reads nothing. */
enum pack_residency pack_io_residency(struct pack_range range);

/* Reads all of a range with preadv2's `flags`, or fails. -EAGAIN: it should be read another way. */
static inline int pack_io_read_with(struct pack_range range, void *data, int flags)
{
	const struct iovec part = { .iov_base = data, .iov_len = range.length };
	const int fd = cs_private_fd_get(&range.pack->descriptor);
	const long n = SYS(preadv2, fd, &part, 1, range.offset, 0, flags);

	/* If the descriptor moved meanwhile, the number may have meant another file. */
	if (cs_private_fd_get(&range.pack->descriptor) != fd)
		return -EAGAIN;
	if (n < 0)
		return (int)n;
	return (size_t)n == range.length ? 0 : -EAGAIN;
}

/*
 * Reads a range, and returns true, if that needs no wait for the drive. Otherwise a recent kernel
 * starts to bring it into the page cache.
 */
static inline bool pack_io_read_resident(struct pack_range range, void *data)
{
	return range.pack->has_nowait && pack_io_read_with(range, data, LINUX_RWF_NOWAIT) == 0;
}

/* Returns the size of the buffer that pack_io_read_past_cache() needs. */
size_t pack_io_buffer_size(size_t length);
/*
 * Reads a range that is not known to be resident, and leaves the page cache as it was, as far as it
 * can. `buffer` is page-aligned. Returns where in it the bytes start, or cs_pack_read()'s error.
 */
long pack_io_read_past_cache(struct pack_range range, enum pack_residency residency, char *buffer);

/* Asks the kernel to drop a range from the page cache. */
void pack_io_drop(struct pack_range range);

#endif
