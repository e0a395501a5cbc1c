/*
 * Reads packs past the page cache. The best way is O_DIRECT, but that would read again what is in
 * memory already, so it is used only for a range that is known to be absent.
 *
 * cachestat tells that from Linux 6.5 on. Before then, a read with RWF_NOWAIT does. It is no good
 * for the purpose on recent kernels, where it starts the very read that it will not wait for. But
 * those have RWF_DONTCACHE, for when cachestat is refused. The last resort is to drop the pages
 * after a plain read.
 */
#include "shim/dataset/pack_io.h"

#include <sys/param.h>
#include <unistd.h>

#include "shim/dataset/packs.h"

#define SECTOR_SIZE 512
/* No file system is expected to need a larger alignment than this for O_DIRECT. */
#define DIRECT_ALIGNMENT_MAX 4096

/* If the descriptor has just moved, one of the program's files may get the advice, to no harm. */
static void advise(struct pack_range range, int advice)
{
	SYS(fadvise64, cs_private_fd_get(&range.pack->descriptor), range.offset, range.length,
	    advice);
}

void pack_io_set_readahead(struct cs_open_pack *pack, bool is_on)
{
	pack->has_readahead = is_on;
	advise((struct pack_range){ .pack = pack }, is_on ? POSIX_FADV_NORMAL : POSIX_FADV_RANDOM);
}

void pack_io_prepare(struct cs_open_pack *pack)
{
	const struct pack_range first_byte = { .pack = pack, .length = 1 };
	char byte;
	int rc;

	pack_io_set_readahead(pack, false);
	rc = pack_io_read_with(first_byte, &byte, LINUX_RWF_NOWAIT);
	pack->has_nowait = rc == 0 || rc == -EAGAIN;
	/* Overlayfs, which lacks RWF_NOWAIT, keeps its pages where cachestat may not look. */
	pack->has_cachestat = pack->has_nowait;
	pack->has_dontcache = true;
	pack->direct_alignment = SECTOR_SIZE;
}

/* Returns the least range that has `range` in it, and starts and ends at multiples of `unit`. */
static struct pack_range widen(struct pack_range range, size_t unit)
{
	const uint64_t end = roundup(range.offset + range.length, unit);

	range.offset -= range.offset % unit;
	range.length = end - range.offset;
	return range;
}

enum pack_residency pack_io_residency(struct pack_range range)
{
	const size_t page_size = getpagesize();
	const struct pack_range pages = widen(range, page_size);
	const struct linux_cachestat_range asked = { .offset = pages.offset,
						     .length = pages.length };
	const int fd = cs_private_fd_get(&range.pack->descriptor);
	struct linux_cachestat found = { 0 };
	long rc;

	if (!range.pack->has_cachestat)
		return PACK_UNKNOWN;
	rc = SYS_NUMBER(LINUX_cachestat, fd, &asked, &found, 0);
	if (cs_private_fd_get(&range.pack->descriptor) != fd)
		return PACK_UNKNOWN;
	if (rc < 0) {
		range.pack->has_cachestat = false;
		return PACK_UNKNOWN;
	}
	return found.cached * page_size >= pages.length ? PACK_RESIDENT : PACK_ABSENT;
}

size_t pack_io_buffer_size(size_t length)
{
	return length + (size_t)2 * DIRECT_ALIGNMENT_MAX;
}

/* `direct` is the pack as opened with O_DIRECT. Returns where the bytes start in the buffer. */
static long read_aligned(const struct cs_open_pack *direct, struct pack_range range,
			 size_t alignment, char *buffer)
{
	const struct pack_range aligned = widen(range, alignment);
	const size_t start = range.offset - aligned.offset;
	const int fd = cs_private_fd_get(&direct->descriptor);
	const long n = SYS(pread64, fd, buffer, aligned.length, aligned.offset);

	if (cs_private_fd_get(&direct->descriptor) != fd)
		return -EAGAIN;
	if (n < 0)
		return n;
	/* The pack may end before the aligned range does. */
	return (size_t)n >= start + range.length ? (long)start : -EAGAIN;
}

/* Learns the least alignment that the file system accepts, by doubling any that it refuses. */
static long read_direct(struct pack_range range, char *buffer)
{
	struct cs_open_pack *pack = range.pack, *direct;
	unsigned alignment = pack->direct_alignment;
	long rc;

	if (alignment > DIRECT_ALIGNMENT_MAX)
		return -EINVAL;
	rc = cs_pack_get_direct(&direct, &packs_cache, pack);
	if (rc == -EINVAL || rc == -ENOENT || rc == -EACCES)
		pack->direct_alignment = 2 * DIRECT_ALIGNMENT_MAX;
	if (rc < 0)
		return rc;
	for (; alignment <= DIRECT_ALIGNMENT_MAX; alignment *= 2) {
		rc = read_aligned(direct, range, alignment, buffer);
		if (rc != -EINVAL)
			break;
		pack->direct_alignment = 2 * alignment;
	}
	cs_pack_put(&packs_cache, direct);
	return rc;
}

static bool read_without_caching(struct pack_range range, char *buffer)
{
	int rc;

	if (!range.pack->has_dontcache)
		return false;
	rc = pack_io_read_with(range, buffer, LINUX_RWF_DONTCACHE);
	if (rc < 0 && rc != -EAGAIN && rc != -EINTR)
		range.pack->has_dontcache = false;
	return rc == 0;
}

void pack_io_drop(struct pack_range range)
{
	/* The kernel drops only the pages that lie wholly within the range. */
	advise(widen(range, getpagesize()), POSIX_FADV_DONTNEED);
}

long pack_io_read_past_cache(struct pack_range range, enum pack_residency residency, char *buffer)
{
	int rc;

	if (residency == PACK_UNKNOWN) {
		if (read_without_caching(range, buffer) || pack_io_read_resident(range, buffer))
			return 0;
	}
	if (range.pack->has_nowait) {
		const long start = read_direct(range, buffer);

		if (start >= 0)
			return start;
	}
	if (read_without_caching(range, buffer))
		return 0;
	rc = cs_pack_read(range.pack, buffer, range.length, range.offset);
	pack_io_drop(range);
	return rc;
}
