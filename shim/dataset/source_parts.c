/*
 * Joins cached spans to what the program's own descriptor gives. It opens no other descriptor on
 * the source's file, since closing that would end the program's range locks.
 */
#include "shim/dataset/source_parts.h"

#include <sys/param.h>
#include <unistd.h>

#include "cachestore/host/read/large.h"
#include "cachestore/host/runtime/miss_protocol.h"
#include "shim/base/shim.h"
#include "shim/dataset/parts.h"

/* Returns the file's version, as in enum cs_seen, or 0 if it is not the listed one. */
static uint64_t version_of(const struct cs_entry *entry, int fd)
{
	struct stat st;

	if (sys_fstat(fd, &st) < 0 || !cs_entry_matches(entry, &st))
		return 0;
	return entry->flags & CS_ENTRY_DECLARED ? cs_seen_of_times(&st) : CS_SEEN_LISTED;
}

/* A fill stores a file from its start, so one look there spares most misses any further cost. */
static bool has_part(struct miss_range_cache *kept, const struct listed_file *listed)
{
	uint64_t stored;

	if (listed->entry.size < CS_LARGE_MIN || kept->has_no_part)
		return false;
	if (kept->seen != 0)
		return true;
	stored = parts_first_version(listed);
	if (stored != 0)
		return miss_accept_version(listed, stored);
	kept->has_no_part = true;
	return false;
}

/* Returns whether it has read the whole range, which lies within the file. */
static bool read_range(struct miss_range_cache *kept, const struct listed_file *listed, int fd,
		       struct iovec range, uint64_t offset)
{
	char *data = range.iov_base;
	const size_t cached = miss_read_stored(kept, listed, data, range.iov_len, offset);
	const size_t rest = range.iov_len - cached;

	if (cached == 0)
		return false;
	if (rest > 0 && SYS(pread64, fd, data + cached, rest, offset + cached) != (long)rest)
		return false;
	/* The check must follow the read that it vouches for. */
	return version_of(&listed->entry, fd) == kept->seen;
}

/*
 * Moves the offset past a range that has been read from `offset`, and returns the call's result.
 * The move is atomic. So if another reader has come in between, this one has claimed a later range,
 * and reads that in its place.
 */
static long advance(int fd, struct iovec range, long offset)
{
	const long length = (long)range.iov_len;
	const long end = SYS(lseek, fd, length, SEEK_CUR);
	long n;

	if (end < 0)
		return SHIM_PASS;
	if (end - length == offset)
		return length;
	n = SYS(pread64, fd, range.iov_base, length, end - length);
	if (n < length)
		SYS(lseek, fd, MAX(n, 0) - length, SEEK_CUR);
	return n;
}

long source_parts_read(struct miss_range_cache *kept, const struct listed_file *listed, int fd,
		       struct iovec buffer, const off_t *at)
{
	struct listed_file versioned = *listed;
	const uint64_t size = listed->entry.size;
	long offset;

	versioned.seen = &kept->seen;
	if (!has_part(kept, &versioned))
		return SHIM_PASS;
	offset = at ? *at : SYS(lseek, fd, 0, SEEK_CUR);
	if (offset < 0 || (uint64_t)offset >= size)
		return SHIM_PASS;
	buffer.iov_len = MIN(buffer.iov_len, size - offset);
	if (!read_range(kept, &versioned, fd, buffer, offset))
		return SHIM_PASS;
	return at ? (long)buffer.iov_len : advance(fd, buffer, offset);
}
