/*
 * The tools' side of cachestore/host/base/sys.h: the store's system calls go through libc.
 *
 * Two kinds of observer wrap libc's functions by name. ThreadSanitizer must see memory and
 * descriptors come and go, or it takes their reuse for a race, and AddressSanitizer checks the
 * buffers of reads and writes. tests/programs/libfault.c fails the calls that read, write, sync,
 * rename and remove. So those calls use their own functions, and all others use syscall().
 */

#include <errno.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

#include "cachestore/host/base/sys.h"

/* The store only ever asks for mode 0, which is what posix_fallocate() does. */
static long allocate(int fd, off_t offset, off_t length)
{
	errno = posix_fallocate(fd, offset, length);
	return errno == 0 ? 0 : -1;
}

/* Returns as libc does: -1, with errno set, on failure. */
static long call_libc(long number, long a, long b, long c, long d, long e, long f)
{
	switch (number) {
	case SYS_openat:
		return openat(a, (const char *)b, c, (mode_t)d);
	case SYS_close:
		return close(a);
	case SYS_read:
		return read(a, (void *)b, c);
	case SYS_pread64:
		return pread(a, (void *)b, c, d);
	case SYS_pwrite64:
		return pwrite(a, (const void *)b, c, d);
	case SYS_fallocate:
		return allocate(a, c, d);
	case SYS_fsync:
		return fsync(a);
	case SYS_mmap:
		return (long)mmap((void *)a, b, c, d, e, f);
	case SYS_munmap:
		return munmap((void *)a, b);
	case SYS_msync:
		return msync((void *)a, b, c);
	case SYS_unlinkat:
		return unlinkat(a, (const char *)b, c);
#ifdef SYS_renameat
	case SYS_renameat:
		return renameat(a, (const char *)b, c, (const char *)d);
#endif
	default:
		return syscall(number, a, b, c, d, e, f);
	}
}

long sys_call(long number, long a, long b, long c, long d, long e, long f)
{
	const int saved_errno = errno;
	long rc = call_libc(number, a, b, c, d, e, f);

	if (rc == -1)
		rc = -errno;
	errno = saved_errno;
	return rc;
}
