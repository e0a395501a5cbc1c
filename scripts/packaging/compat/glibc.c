#include "scripts/packaging/compat/glibc.h"

#include <errno.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

#if !__GLIBC_PREREQ(2, 26)
void *reallocarray(void *old, size_t count, size_t size)
{
	size_t total;

	if (!__builtin_mul_overflow(count, size, &total))
		return realloc(old, total);
	errno = ENOMEM;
	return NULL;
}

ssize_t preadv2(int fd, const struct iovec *parts, int count, off_t offset, int flags)
{
	return syscall(SYS_preadv2, fd, parts, count, offset, 0L, flags);
}

ssize_t preadv64v2(int fd, const struct iovec *parts, int count, off_t offset, int flags)
{
	return preadv2(fd, parts, count, offset, flags);
}
#endif

#if !__GLIBC_PREREQ(2, 27)
int memfd_create(const char *name, unsigned flags)
{
	return syscall(SYS_memfd_create, name, flags);
}

ssize_t copy_file_range(int from, off_t *at, int to, off_t *to_at, size_t length, unsigned flags)
{
	return syscall(SYS_copy_file_range, from, at, to, to_at, length, flags);
}
#endif

#if !__GLIBC_PREREQ(2, 28)
/* Before Linux 4.11 it gives just the type and mode, and the mask says so. */
int statx(int dirfd, const char *path, int flags, unsigned mask, struct statx *out)
{
	const int rc = syscall(SYS_statx, dirfd, path, flags, mask, out);
	struct stat st;

	if (rc == 0 || errno != ENOSYS)
		return rc;
	if (fstatat(dirfd, path, &st, flags & ~AT_STATX_SYNC_TYPE) != 0)
		return -1;
	*out = (struct statx){ .stx_mask = STATX_TYPE | STATX_MODE, .stx_mode = st.st_mode };
	return 0;
}

int renameat2(int from_dirfd, const char *from, int to_dirfd, const char *to, unsigned flags)
{
	return syscall(SYS_renameat2, from_dirfd, from, to_dirfd, to, flags);
}
#endif

#if !__GLIBC_PREREQ(2, 30)
#define NANOSECONDS 1000000000L

ssize_t getdents64(int fd, void *buffer, size_t size)
{
	return syscall(SYS_getdents64, fd, buffer, size);
}

int pthread_cond_clockwait(pthread_cond_t *cond, pthread_mutex_t *mutex, clockid_t clock,
			   const struct timespec *until)
{
	struct timespec now, wall;

	clock_gettime(clock, &now);
	clock_gettime(CLOCK_REALTIME, &wall);
	/* A second is borrowed, so that the nanoseconds stay positive. */
	wall.tv_nsec += NANOSECONDS + until->tv_nsec - now.tv_nsec;
	wall.tv_sec += until->tv_sec - now.tv_sec - 1 + wall.tv_nsec / NANOSECONDS;
	wall.tv_nsec %= NANOSECONDS;
	return pthread_cond_timedwait(cond, mutex, &wall);
}
#endif

#if !__GLIBC_PREREQ(2, 34)
int close_range(unsigned first, unsigned last, int flags)
{
	return syscall(SYS_close_range, first, last, flags);
}

void closefrom(int first)
{
	if (close_range(first, ~0U, 0) != 0)
		for (long fd = first, limit = sysconf(_SC_OPEN_MAX); fd < limit; fd++)
			close(fd);
}
#endif
