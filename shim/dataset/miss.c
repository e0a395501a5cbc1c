/*
 * Handles a miss: the program opens a file that is in the index, but the cache cannot give its
 * bytes. Start at miss_handle(), whose steps are these:
 *
 *  1. If the cache failed because it has changed meanwhile, have the path looked up again.
 *  2. If the cache is damaged, warn the user. The source still serves the file.
 *  3. Get the file from somewhere else, in miss_open():
 *      - With LARDER_ON_MISS=error, fail.
 *      - If the source is a directory, open the file there. In a pool, try the agent first, which
 *        gets the file from the node that has it.
 *      - From any other source, have the agent fetch the whole file.
 *      - But a large file that would come from the agent is not fetched yet. Each read fetches the
 *        range that it needs, in miss_read().
 *  4. If that failed, decide what the program sees, in handle_failure().
 *
 * The shim never writes file data to the cache. The agent stores what it has fetched, and
 * agent_request.c has the shim's side of the protocol.
 */
#include "shim/dataset/miss.h"

#include <inttypes.h>
#include <sys/param.h>

#include "cachestore/host/read/large.h"
#include "cachestore/host/runtime/miss_protocol.h"
#include "shim/base/log.h"
#include "shim/dataset/agent_request.h"
#include "shim/dataset/rights.h"
#include "shim/dataset/source_dir.h"
#include "shim/dataset/warn.h"
#include "shim/fd/fd_cache.h"

#define MIB (1 << 20)
/* Fetching a file of this size at once could be taken for a hang, so the user is told. */
#define NOTABLE_SIZE (256 * MIB)
/* One read copies at most this much while it holds the lock. */
#define READ_MAX MIB

/* Opens the file in the source directory. -ESTALE: it is not the version that was listed. */
static int open_source_file(const struct listed_file *listed, int flags)
{
	struct stat st;
	int fd;

	/* O_NONBLOCK keeps the open from hanging if the name has become a FIFO. */
	fd = source_dir_open(listed->dataset, listed->path, flags | O_NONBLOCK | O_NOCTTY);
	/* A missing name means that the file was deleted, unless the whole source is missing. */
	if (fd == -ENOENT || fd == -ENOTDIR || fd == -ELOOP)
		return source_dir_exists(listed->dataset) ? -ESTALE : -EIO;
	if (fd < 0)
		return fd;
	sys_fstat(fd, &st);
	if (!cs_entry_matches(&listed->entry, &st)) {
		SYS(close, fd);
		return -ESTALE;
	}
	/* This clears O_NONBLOCK again, unless the program asked for it. */
	SYS(fcntl, fd, F_SETFL, flags);
	return fd;
}

static void warn_of_long_fetch(const struct listed_file *listed)
{
	static atomic_bool warned;
	const uint64_t size = listed->entry.size;

	if (size >= NOTABLE_SIZE && !atomic_exchange(&warned, true))
		log_warn(
			"fetching all %" PRIu64
			" MiB of '%s', which is not cached, because mmap, stdin or another process needs the whole file",
			size / MIB, listed->path);
}

/* Has the agent fetch the whole file, and returns a descriptor on it for the program. */
static int fetch_whole(const struct listed_file *listed, int flags)
{
	int fetched, fd;

	warn_of_long_fetch(listed);
	fetched = agent_request_whole(listed);
	if (fetched < 0)
		return fetched;
	fd = content_copy_fetched(listed, fetched, flags);
	SYS(close, fetched);
	if (fd < 0 && !dataset_error_is_shortage(fd))
		return -EIO;
	return fd;
}

static int open_from_agent(struct content *out, const struct listed_file *listed, int flags)
{
	out->kind = CONTENT_LOCAL;
	out->fd = fetch_whole(listed, flags);
	return out->fd < 0 ? out->fd : 0;
}

/*
 * In a pool, even a file that the kernel could open is requested from the agent, which gets it from
 * the node that has it. Returns false if the caller must open the file at the source instead.
 */
static bool open_from_pool(struct content *out, const struct listed_file *listed, int flags)
{
	struct dataset *dataset = listed->dataset;
	int rc;

	if (!dataset->pooled || !rights_permit(dataset, &listed->entry, R_OK, true))
		return false;
	rc = open_from_agent(out, listed, flags);
	/* A broken agent would delay every miss, so stop using it until the next catalog. */
	if (rc == -EIO)
		dataset->pooled = false;
	return rc == 0;
}

static int open_from_directory(struct content *out, const struct listed_file *listed, int flags,
			       bool in_ranges)
{
	int fd;

	if (!in_ranges && open_from_pool(out, listed, flags))
		return 0;
	fd = open_source_file(listed, flags);
	/*
	 * In a pool, a large file stays CONTENT_RANGED. It was opened only to check its version,
	 * because a changed file can pass through now, but not once it is a virtual descriptor.
	 */
	if (fd >= 0 && in_ranges && listed->dataset->pooled) {
		const int close_error = (int)SYS(close, fd);

		return close_error;
	}
	out->kind = CONTENT_SOURCE;
	out->fd = fd;
	return fd < 0 ? fd : 0;
}

int miss_open(struct content *out, const struct listed_file *listed, int flags, bool need_fd)
{
	const bool in_ranges = listed->entry.size >= CS_LARGE_MIN && !need_fd;

	*out = (struct content){ .kind = CONTENT_RANGED, .fd = -1, .missed = true };
	if (config.misses_fail) {
		warn_miss(listed->dataset, listed->path, -EIO, "LARDER_ON_MISS is 'error'");
		return -EIO;
	}
	/* The program must get the lowest free number, which a cached placeholder may occupy. */
	fd_cache_close_all();
	if (content_is_file_at_source(listed->dataset, &listed->entry))
		return open_from_directory(out, listed, flags, in_ranges);
	if (in_ranges)
		return 0;
	return open_from_agent(out, listed, flags);
}

/* Whether a new look-up would use a newer catalog. A vfork child cannot read a new one. */
static bool is_worth_retrying(const struct listed_file *listed)
{
	return catalog_is_outdated(listed->catalog) && !critical_in_vfork_child();
}

static bool is_damage(int cache_error)
{
	switch (cache_error) {
	case -ENODATA: /* the file is not cached */
	case -EFBIG:   /* RLIMIT_FSIZE does not allow a copy of it */
	case -EACCES:  /* the dataset is shared, but its pack or large file is private */
		return false;
	default:
		return true;
	}
}

/* A refusal or a shortage needs no warning, since the program would have met it without us. */
static void warn_of_source_file(const struct listed_file *listed, int rc)
{
	if (rc == -ESTALE)
		warn_miss(listed->dataset, listed->path, rc,
			  "it changed or was deleted after it was listed (run the fill again)");
	else if (rc == -EIO && rights_by_mode(&listed->entry, R_OK, true))
		warn_miss(listed->dataset, listed->path, rc,
			  "its source directory is missing, empty or failing");
}

/* Turns an error of miss_open() into the result of the program's open. */
static int handle_failure(struct content *out, const struct listed_file *listed, int rc,
			  bool damaged)
{
	if (rc == -ESTALE && is_worth_retrying(listed))
		return SHIM_RETRY;
	if (rc == -ESTALE && dataset_shows_changes(listed->dataset)) {
		out->kind = CONTENT_CHANGED;
		return 0;
	}
	/* The damage is the real cause, and the user has been warned of it. */
	if (damaged)
		return dataset_error_is_shortage(rc) ? rc : -EIO;
	/* If the agent failed, agent_request.c has given the warning. */
	if (out->kind == CONTENT_SOURCE)
		warn_of_source_file(listed, rc);
	return rc;
}

int miss_handle(struct content *out, const struct listed_file *listed, int flags, bool need_fd,
		int cache_error)
{
	const bool damaged = is_damage(cache_error);
	int rc;

	if (cache_error != -ENODATA && is_worth_retrying(listed))
		return SHIM_RETRY;
	log_debug("miss on '%s': opening the source's", listed->path);
	if (damaged)
		warn_unreadable(listed->dataset, "some files", cache_error);
	rc = miss_open(out, listed, flags, need_fd);
	if (rc < 0)
		return handle_failure(out, listed, rc, damaged);
	return 0;
}

/* The rest of this file reads a large file in ranges, after it was opened as CONTENT_RANGED. */

int miss_open_range(const struct listed_file *listed, uint64_t offset, struct miss_range *range)
{
	return agent_request_range(listed, offset, range);
}

bool miss_may_switch_to_cache(const struct listed_file *listed)
{
	const uint64_t seen = listed->seen ? *listed->seen : 0;

	return seen == 0 || seen == CS_SEEN_LISTED;
}

/* Reads from a fetched range. Returns the count, which is 0 if the range lacks that offset. */
static long read_range(int fd, struct miss_range range, char *data, size_t length, uint64_t offset)
{
	/* For an offset before the range, this wraps round to a large number. */
	const uint64_t within = offset - range.offset;
	long n;

	if (fd < 0 || within >= range.length)
		return 0;
	length = MIN(length, READ_MAX);
	length = MIN(length, range.length - within);
	n = SYS(pread64, fd, data, length, within);
	if (n > 0 || n == -EFAULT)
		return n;
	return -EIO;
}

/* The lock keeps another thread from replacing the range, or moving its descriptor, meanwhile. */
static long read_kept_range(struct miss_range_cache *kept, char *data, size_t length,
			    uint64_t offset)
{
	long n;

	critical_lock();
	n = read_range(cs_private_fd_get(&kept->descriptor), kept->range, data, length, offset);
	critical_unlock();
	return n;
}

static void drop_range(struct miss_range_cache *kept)
{
	critical_lock();
	private_fd_close(&kept->descriptor);
	critical_unlock();
}

/* Takes over `fd`. If it cannot be kept, the next read requests the range again. */
static void keep_range(struct miss_range_cache *kept, int fd, struct miss_range range)
{
	critical_lock();
	/* Another thread may have kept a range while this one waited for the agent. */
	private_fd_close(&kept->descriptor);
	private_fd_adopt(&kept->descriptor, fd);
	kept->range = range;
	critical_unlock();
}

/* Fetches the range that has `offset`, reads from it, and keeps it. It never returns 0. */
static long read_new_range(struct miss_range_cache *kept, const struct listed_file *listed,
			   char *data, size_t length, uint64_t offset)
{
	struct miss_range range;
	long n;
	int fd;

	/* A request takes two descriptors, and the program may have no more than that left. */
	drop_range(kept);
	fd = miss_open_range(listed, offset, &range);
	if (fd == -EMFILE || fd == -ENFILE)
		warn_miss(listed->dataset, listed->path, fd, cs_strerror(fd));
	if (fd < 0)
		return fd == -ESTALE ? fd : -EIO;
	n = read_range(fd, range, data, length, offset);
	keep_range(kept, fd, range);
	return n == 0 ? -EIO : n;
}

int miss_read(struct miss_range_cache *kept, const struct listed_file *listed, char *data,
	      size_t length, uint64_t offset)
{
	while (length > 0) {
		long n = read_kept_range(kept, data, length, offset);

		if (n == 0)
			n = read_new_range(kept, listed, data, length, offset);
		if (n < 0)
			return (int)n;
		data += n;
		length -= n;
		offset += n;
	}
	return 0;
}
