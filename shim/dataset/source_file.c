/* Checks a source's file against the index when it is opened, and again after each read. */
#include "shim/dataset/source_file.h"

#include "cachestore/host/runtime/miss_protocol.h"
#include "shim/base/critical.h"
#include "shim/dataset/miss.h"
#include "shim/dataset/rights.h"
#include "shim/dataset/source_dir.h"
#include "shim/dataset/warn.h"

int source_file_open(const struct listed_file *listed, int flags)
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

/* As in a listed file's other reads, a new link or a new mode is no change once it is open. */
static uint64_t version_of(const struct cs_entry *entry, int fd)
{
	struct stat st;

	if (sys_fstat(fd, &st) < 0 || (uint64_t)st.st_size != entry->size)
		return 0;
	if (entry->flags & CS_ENTRY_DECLARED)
		return cs_seen_of_times(&st);
	if (st.st_mtim.tv_sec != entry->mtime.tv_sec || st.st_mtim.tv_nsec != entry->mtime.tv_nsec)
		return 0;
	return CS_SEEN_LISTED;
}

uint64_t source_file_version(const struct listed_file *listed)
{
	/* Closing any other kind of descriptor would end the program's range locks on the file. */
	const int fd = source_file_open(listed, O_PATH | O_CLOEXEC);
	uint64_t seen;

	if (fd < 0)
		return 0;
	seen = version_of(&listed->entry, fd);
	SYS(close, fd);
	return seen;
}

static int keep_open(struct cs_private_fd *kept, const struct listed_file *listed)
{
	const int fd = source_file_open(listed, O_CLOEXEC);
	int rc = 0;

	if (fd < 0)
		return fd;
	critical_lock();
	/* Another thread may have opened it meanwhile, and may be reading from that. */
	if (cs_private_fd_get(kept) < 0)
		rc = private_fd_adopt(kept, fd);
	else
		SYS(close, fd);
	critical_unlock();
	return rc;
}

long source_file_read(struct cs_private_fd *kept, const struct listed_file *listed, char *data,
		      size_t length, uint64_t offset)
{
	for (;;) {
		const int fd = cs_private_fd_get(kept);
		uint64_t seen;
		long n;

		if (fd < 0) {
			const int rc = keep_open(kept, listed);

			if (rc < 0)
				return rc;
			continue;
		}
		n = SYS(pread64, fd, data, length, offset);
		seen = version_of(&listed->entry, fd);
		/* If the descriptor has moved to another number, that may have been another file.
		 */
		if (cs_private_fd_get(kept) != fd || n == -EINTR)
			continue;
		if (n < 0)
			return n == -EFAULT ? n : -EIO;
		return n > 0 && seen != 0 && miss_accept_version(listed, seen) ? n : -ESTALE;
	}
}

void source_file_warn(const struct listed_file *listed, int rc)
{
	if (rc == -ESTALE)
		warn_miss(listed->dataset, listed->path, rc,
			  "it changed or was deleted after it was listed (run the fill again)");
	else if (rc == -EIO && rights_by_mode(&listed->entry, R_OK, true))
		warn_miss(listed->dataset, listed->path, rc,
			  "its source directory is missing, empty or failing");
}
