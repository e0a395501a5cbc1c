#include "shim/dataset/content_copy.h"

#include <inttypes.h>
#include <linux/memfd.h>
#include <sys/param.h>
#include <sys/resource.h>
#include <unistd.h>

#include "cachestore/host/base/hash.h"
#include "cachestore/host/read/large.h"
#include "cachestore/host/read/reader.h"
#include "shim/base/log.h"
#include "shim/dataset/content.h"
#include "shim/dataset/identity.h"
#include "shim/dataset/miss.h"
#include "shim/dataset/rights.h"
#include "shim/dataset/source_dir.h"
#include "shim/dataset/warn.h"
#include "shim/fd/fd_cache.h"
#include "shim/fd/private_fd.h"

#define ALL_SEALS (F_SEAL_SEAL | F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_WRITE)

static int create_copy(const struct version *version)
{
	char name[IDENTITY_NAME_MAX];
	struct rlimit limit = { 0 };
	struct stat st;

	/* The limit covers memory files too, and passing it raises a signal. */
	if (SYS(prlimit64, 0, RLIMIT_FSIZE, NULL, &limit) == 0 &&
	    version->entry.size > limit.rlim_cur)
		return -EFBIG;
	fd_cache_close_all();
	identity_stat(&st, version->dataset, &version->entry);
	identity_name_copy(name, &st);
	log_debug("copying '%s' for the kernel", version->path);
	return SYS(memfd_create, name, MFD_CLOEXEC | MFD_ALLOW_SEALING);
}

static int fill_copy(int copy, int from, uint64_t offset, uint64_t size)
{
	for (const uint64_t end = offset + size; offset < end;) {
		long n = SYS(sendfile, copy, from, &offset, end - offset);

		if (n <= 0 && n != -EINTR)
			return n == -ENOMEM || n == -ENOSPC ? -ENOMEM : -EBADMSG;
	}
	SYS(fchmod, copy, IDENTITY_COPY_MODE);
	return SYS(fcntl, copy, F_ADD_SEALS, ALL_SEALS);
}

static int reopen(int fd, int flags)
{
	char path[SYS_FD_PATH_MAX];

	return sys_open(sys_fd_path(path, fd),
			flags & (O_CLOEXEC | O_PATH | O_NONBLOCK | O_APPEND));
}

/* Reopens a filled copy read-only under the same number. Without /proc, the seals have to do. */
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
		SYS(lseek, copy, 0, SEEK_SET);
		SYS(fcntl, copy, F_SETFD, flags & O_CLOEXEC ? FD_CLOEXEC : 0);
	}
	return copy;
}

int content_copy(const struct version *version, const struct cs_open_pack *pack, uint64_t offset,
		 int flags)
{
	int copy = create_copy(version), rc;

	if (copy < 0)
		return copy;
	critical_lock();
	rc = fill_copy(copy, pack ? cs_private_fd_get(&pack->descriptor) : -1, offset,
		       version->entry.size);
	critical_unlock();
	return finish_copy(copy, rc, flags);
}

/*
 * As content_copy(), for an extent that has its own descriptor on a pack. That has the lowest free
 * number, so the copy takes its place. The descriptor is closed on failure.
 */
int content_copy_over_pack(const struct version *version, const struct cs_extent *extent, int flags)
{
	const int copy = create_copy(version);
	int rc = copy;

	if (copy >= 0) {
		rc = fill_copy(copy, extent->fd, extent->slot.offset, version->entry.size);
		if (rc == 0)
			rc = SYS(dup3, copy, extent->fd, O_CLOEXEC);
		SYS(close, copy);
	}
	return finish_copy(extent->fd, rc, flags);
}

int content_copy_fetched(const struct version *version, int fetched, int flags)
{
	const uint64_t size = version->entry.size;
	int fd;

	fd = size < CS_LARGE_MIN ? create_copy(version) : -EFBIG;
	if (fd >= 0)
		fd = finish_copy(fd, fill_copy(fd, fetched, 0, size), flags);
	else
		fd = reopen(fetched, flags);
	return fd;
}
