/*
 * A copy is made in three steps. create_copy() makes a memfd, one of the fill functions writes and
 * seals it, and finish_copy() reopens it read-only. Its name and mode say which file it stands for,
 * so that stat can report that file in any process; see identity.h.
 */
#include "shim/dataset/content_copy.h"

#include <linux/memfd.h>
#include <sys/resource.h>
#include <unistd.h>

#include "cachestore/host/base/io.h"
#include "cachestore/host/read/large.h"
#include "shim/base/log.h"
#include "shim/dataset/content.h"
#include "shim/dataset/identity.h"
#include "shim/fd/fd_cache.h"

#define ALL_SEALS (F_SEAL_SEAL | F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_WRITE)

static int create_copy(const struct listed_file *listed)
{
	char name[IDENTITY_NAME_MAX];
	struct rlimit limit = { 0 };
	struct stat st;

	/* RLIMIT_FSIZE applies to a memfd too, and a write beyond it raises SIGXFSZ. */
	if (SYS(prlimit64, 0, RLIMIT_FSIZE, NULL, &limit) == 0 &&
	    listed->entry.size > limit.rlim_cur)
		return -EFBIG;
	fd_cache_close_all();
	identity_stat(&st, listed->dataset, &listed->entry);
	identity_name_copy(name, &st);
	log_debug("copying '%s' for the kernel", listed->path);
	return SYS(memfd_create, name, MFD_CLOEXEC | MFD_ALLOW_SEALING);
}

static int seal(int copy)
{
	SYS(fchmod, copy, IDENTITY_COPY_MODE);
	return SYS(fcntl, copy, F_ADD_SEALS, ALL_SEALS);
}

static int fill_from_file(int copy, int from, uint64_t size)
{
	uint64_t offset = 0;

	/* sendfile advances `offset`. */
	while (offset < size) {
		const long n = SYS(sendfile, copy, from, &offset, size - offset);

		if (n == -ENOMEM || n == -ENOSPC)
			return -ENOMEM;
		if (n <= 0 && n != -EINTR)
			return -EBADMSG;
	}
	return seal(copy);
}

/* Takes the result of loading the buffer as `rc`, and releases the buffer if there is one. */
static int fill_from_buffer(int copy, int rc, const struct buffer *buffer, uint64_t size)
{
	if (rc < 0)
		return rc == -ENOMEM ? rc : -EBADMSG;
	rc = cs_write_at(copy, buffer->data, size, 0);
	buffer_release(buffer);
	return rc < 0 ? -ENOMEM : seal(copy);
}

/* Opens the same file again, read-only and with an offset of its own. It needs /proc. */
static int reopen(int fd, int flags)
{
	char path[SYS_FD_PATH_MAX];

	return sys_open(sys_fd_path(path, fd),
			flags & (O_CLOEXEC | O_PATH | O_NONBLOCK | O_APPEND));
}

/*
 * Reopens a filled copy read-only under the same number, and returns that. If `rc` says that the
 * filling failed, it closes the copy and returns `rc`.
 */
static int finish_copy(int copy, int rc, int flags)
{
	int reopened;

	if (rc < 0) {
		SYS(close, copy);
		return rc;
	}
	reopened = reopen(copy, flags | O_CLOEXEC);
	if (reopened >= 0) {
		SYS(dup3, reopened, copy, flags & O_CLOEXEC);
		SYS(close, reopened);
	} else {
		/* The descriptor stays open for writing, but the seals refuse every write. */
		SYS(lseek, copy, 0, SEEK_SET);
		SYS(fcntl, copy, F_SETFD, flags & O_CLOEXEC ? FD_CLOEXEC : 0);
	}
	return copy;
}

int content_copy(const struct listed_file *listed, struct packed *packed, int flags)
{
	const int copy = create_copy(listed);
	struct buffer buffer;
	int rc;

	if (copy < 0)
		return copy;
	if (!packed->pack)
		return finish_copy(copy, seal(copy), flags);
	rc = packed_load(&buffer, packed, listed);
	rc = fill_from_buffer(copy, rc, &buffer, listed->entry.size);
	return finish_copy(copy, rc, flags);
}

int content_copy_over_pack(const struct listed_file *listed, const struct cs_extent *extent,
			   int flags)
{
	const int copy = create_copy(listed);
	struct buffer buffer;
	int rc;

	if (copy < 0) {
		SYS(close, extent->fd);
		return copy;
	}
	rc = packed_load_extent(&buffer, extent, listed);
	rc = fill_from_buffer(copy, rc, &buffer, listed->entry.size);
	if (rc == 0)
		rc = SYS(dup3, copy, extent->fd, O_CLOEXEC);
	SYS(close, copy);
	return finish_copy(extent->fd, rc, flags);
}

int content_copy_fetched(const struct listed_file *listed, int fetched, int flags)
{
	const uint64_t size = listed->entry.size;
	int copy, rc;

	if (size >= CS_LARGE_MIN)
		return reopen(fetched, flags);
	copy = create_copy(listed);
	if (copy < 0)
		return reopen(fetched, flags);
	rc = fill_from_file(copy, fetched, size);
	return finish_copy(copy, rc, flags);
}
