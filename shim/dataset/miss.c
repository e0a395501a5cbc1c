#include "shim/dataset/miss.h"

#include <assert.h>
#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>
#include <sys/socket.h>
#include <time.h>

#include "cachestore/host/read/digest_tag.h"
#include "cachestore/host/read/large.h"
#include "cachestore/host/runtime/miss_protocol.h"
#include "shim/base/log.h"
#include "shim/base/slab.h"
#include "shim/dataset/agent_request.h"
#include "shim/dataset/rights.h"
#include "shim/dataset/source_dir.h"
#include "shim/dataset/warn.h"
#include "shim/fd/fd_cache.h"

/* The most to copy while holding the lock. */
#define READ_MAX (1 << 20)

/* To fetch so much at once could be taken for a hang. */
#define NOTABLE_SIZE (256 << 20)

static int open_source_file(const struct version *version, int flags)
{
	struct stat st;
	int fd;

	/* O_NONBLOCK, in case it has become a FIFO. */
	fd = source_dir_open(version->dataset, version->path, flags | O_NONBLOCK | O_NOCTTY);
	if (fd == -ENOENT || fd == -ENOTDIR || fd == -ELOOP)
		return source_dir_exists(version->dataset) ? -ESTALE : -EIO;
	if (fd < 0)
		return fd;
	sys_fstat(fd, &st);
	if (!cs_entry_matches(&version->entry, &st)) {
		SYS(close, fd);
		return -ESTALE;
	}
	SYS(fcntl, fd, F_SETFL, flags);
	return fd;
}

/* Other processes get the agent's copy too, so the program needs an offset of its own. */
static int open_fetched(const struct version *version, int flags)
{
	const uint64_t size = version->entry.size;
	static atomic_bool warned;
	int fd, fetched;

	if (size >= NOTABLE_SIZE && !atomic_exchange(&warned, true))
		log_warn("fetching all %" PRIu64
			 " MiB of '%s', which is not cached, for mmap, stdin or another process",
			 size >> 20, version->path);
	fetched = miss_open_whole(version);
	if (fetched < 0)
		return fetched;
	fd = content_copy_fetched(version, fetched, flags);
	SYS(close, fetched);
	return fd >= 0 || dataset_error_is_shortage(fd) ? fd : -EIO;
}

/*
 * In a pool, even a file that the kernel could open is asked of the agent, which asks its owner.
 * False if the source is to answer, which it can also do for an agent that fails.
 */
static bool open_from_pool(struct content *out, const struct version *version, int flags,
			   bool need_fd)
{
	if (!version->dataset->pooled || (version->entry.size >= CS_LARGE_MIN && !need_fd) ||
	    !rights_permit(version->dataset, &version->entry, R_OK, true))
		return false;
	out->kind = CONTENT_LOCAL;
	out->fd = open_fetched(version, flags);
	if (out->fd == -EIO)
		version->dataset->pooled = false;
	return out->fd >= 0;
}

static int open_file(struct content *out, const struct version *version, int flags, bool need_fd)
{
	int fd;

	if (open_from_pool(out, version, flags, need_fd))
		return 0;
	fd = open_source_file(version, flags);
	/* A large one is first seen to be as listed, since it could not pass through once it is
	 * open. */
	if (fd >= 0 && version->dataset->pooled && version->entry.size >= CS_LARGE_MIN && !need_fd)
		return (int)SYS(close, fd);
	out->kind = CONTENT_SOURCE;
	out->fd = fd;
	return MIN(fd, 0);
}

int miss_open(struct content *out, const struct version *version, int flags, bool need_fd)
{
	*out = (struct content){ .kind = CONTENT_RANGED, .fd = -1, .missed = true };
	if (config.misses_fail) {
		warn_miss(version->dataset, version->path, -EIO, "LARDER_ON_MISS is 'error'");
		return -EIO;
	}
	fd_cache_close_all();
	if (content_is_file_at_source(version->dataset, &version->entry))
		return open_file(out, version, flags, need_fd);
	if (!need_fd && version->entry.size >= CS_LARGE_MIN)
		return 0;
	out->kind = CONTENT_LOCAL;
	out->fd = open_fetched(version, flags);
	return MIN(out->fd, 0);
}

/* A refusal or a shortage is what the program would have met without us, and needs no comment. */
void miss_warn_of_source_file(const struct version *version, int rc)
{
	if (rc == -ESTALE)
		warn_miss(version->dataset, version->path, rc,
			  "it changed or was deleted after it was listed (run the fill again)");
	else if (rc == -EIO && rights_by_mode(&version->entry, R_OK, true))
		warn_miss(version->dataset, version->path, rc,
			  "its source directory is missing, empty or failing");
}

int miss_open_range(const struct version *version, uint64_t offset, struct miss_range *range)
{
	return agent_request(version, offset, false, range);
}

int miss_open_whole(const struct version *version)
{
	return agent_request(version, 0, true, &(struct miss_range){ 0 });
}

bool miss_may_turn_to_cache(const struct version *version)
{
	const uint64_t seen = version->seen ? *version->seen : 0;

	return seen == 0 || seen == CS_SEEN_LISTED;
}

/* Returns 0 if the range does not have that offset. */
static long read_range(int fd, struct miss_range range, char *data, size_t length, uint64_t offset)
{
	const uint64_t within = offset - range.offset;
	long n;

	if (fd < 0 || within >= range.length)
		return 0;
	n = SYS(pread64, fd, data, MIN(MIN(length, READ_MAX), range.length - within), within);
	return n > 0 || n == -EFAULT ? n : -EIO;
}

static long read_next_block(struct miss_block *block, const struct version *version, char *data,
			    size_t length, uint64_t offset)
{
	struct miss_range range;
	long n;
	int fd;

	/* Asking takes two descriptors, and the program may have no more to spare. */
	critical_lock();
	private_fd_close(&block->descriptor);
	critical_unlock();
	fd = miss_open_range(version, offset, &range);
	if (fd == -EMFILE || fd == -ENFILE)
		warn_miss(version->dataset, version->path, fd, cs_strerror(fd));
	if (fd < 0)
		return fd == -ESTALE ? fd : -EIO;
	n = read_range(fd, range, data, length, offset);
	critical_lock();
	private_fd_close(&block->descriptor);
	private_fd_adopt(&block->descriptor, fd);
	block->range = range;
	critical_unlock();
	return n ?: -EIO;
}

int miss_read(struct miss_block *block, const struct version *version, char *data, size_t length,
	      uint64_t offset)
{
	long n;

	for (size_t done = 0; done < length; done += n) {
		critical_lock();
		n = read_range(cs_private_fd_get(&block->descriptor), block->range, data + done,
			       length - done, offset + done);
		critical_unlock();
		if (n == 0)
			n = read_next_block(block, version, data + done, length - done,
					    offset + done);
		if (n < 0)
			return (int)n;
	}
	return 0;
}
