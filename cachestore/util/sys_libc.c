/*
 * Implements sys_call() of cachestore/host/base/sys.h for the tools, by calling libc.
 *
 * The sanitizers and the tests wrap libc's functions by name, and would not see a raw system call.
 * ThreadSanitizer must see memory and descriptors come and go, or it reports their reuse as a race.
 * AddressSanitizer checks the buffers of reads and writes. tests/programs/libfault.c injects errors
 * into the calls that read, write, sync, rename and remove. So each of those calls goes through its
 * own function in libc, and all other calls go through syscall().
 */
#include <errno.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

#include "cachestore/host/base/sys.h"

/* cachestore/ calls fallocate only with mode 0, and posix_fallocate() does the same thing. */
static long allocate(int fd, off_t offset, off_t length)
{
	errno = posix_fallocate(fd, offset, length);
	return errno == 0 ? 0 : -1;
}

/* On failure this returns -1 and sets errno, as libc does. */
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
