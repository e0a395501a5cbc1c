/* Wraps the calls that read, seek, copy or map a file's bytes. */
#include <sys/mman.h>
#include <sys/sendfile.h>
#include <unistd.h>

#include "shim/libc/libc.h"
#include "shim/libc/syscall.h"
#include "shim/ops/map.h"
#include "shim/ops/read.h"
#include "shim/ops/sendfile.h"

SHIM_EXPORT ssize_t read(int fd, void *data, size_t length)
{
	return SHIM_OR(read_bytes(fd, data, length, NULL), NEXT(read, fd, data, length));
}
SHIM_ALIAS(__read, read);

SHIM_EXPORT ssize_t __read_chk(int fd, void *data, size_t length, size_t available)
{
	libc_check_size(length, available);
	return read(fd, data, length);
}

SHIM_EXPORT ssize_t pread(int fd, void *data, size_t length, off_t offset)
{
	return SHIM_OR(read_bytes(fd, data, length, &offset),
		       NEXT(pread, fd, data, length, offset));
}
SHIM_ALIAS(pread64, pread);
SHIM_ALIAS(__pread64, pread);

SHIM_EXPORT ssize_t __pread_chk(int fd, void *data, size_t length, off_t offset, size_t available)
{
	libc_check_size(length, available);
	return pread(fd, data, length, offset);
}
SHIM_ALIAS(__pread64_chk, __pread_chk);

SHIM_EXPORT ssize_t readv(int fd, const struct iovec *parts, int count)
{
	return SHIM_OR(read_vector(fd, parts, count, NULL), NEXT(readv, fd, parts, count));
}

SHIM_EXPORT ssize_t preadv(int fd, const struct iovec *parts, int count, off_t offset)
{
	return SHIM_OR(read_vector(fd, parts, count, &offset),
		       REAL(preadv)(fd, parts, count, offset));
}
SHIM_ALIAS(preadv64, preadv);

/*
 * glibc has preadv2() only from 2.26 on. The system call takes the offset in a low and a high half.
 */
static ssize_t forward_preadv2(int fd, const struct iovec *parts, int count, off_t offset,
			       int flags)
{
	if (REAL_IS_KNOWN(preadv2))
		return REAL(preadv2)(fd, parts, count, offset, flags);
	return shim_return(SYS(preadv2, fd, parts, count, offset, 0, flags));
}

/* The shim ignores the flags. They only say how to wait, and a read from the cache hardly waits. */
SHIM_EXPORT ssize_t preadv2(int fd, const struct iovec *parts, int count, off_t offset, int flags)
{
	const off_t *at = offset == -1 ? NULL : &offset;

	return SHIM_OR(read_vector(fd, parts, count, at),
		       forward_preadv2(fd, parts, count, offset, flags));
}
SHIM_ALIAS(preadv64v2, preadv2);

SHIM_EXPORT off_t lseek(int fd, off_t offset, int whence)
{
	return SHIM_OR(read_seek(fd, offset, whence), NEXT(lseek, fd, offset, whence));
}
SHIM_ALIAS(lseek64, lseek);
SHIM_ALIAS(__lseek, lseek);

SHIM_EXPORT ssize_t sendfile(int to, int from, off_t *at, size_t length)
{
	return shim_return(sendfile_copy(to, from, at, length));
}
SHIM_ALIAS(sendfile64, sendfile);

SHIM_EXPORT ssize_t copy_file_range(int from, off_t *at, int to, off_t *to_at, size_t length,
				    unsigned flags)
{
	return shim_return(sendfile_copy_range(from, at, to, to_at, length, flags));
}

SHIM_EXPORT ssize_t splice(int from, off_t *at, int to, off_t *to_at, size_t length, unsigned flags)
{
	return shim_return(sendfile_splice(from, at, to, to_at, length, flags));
}

SHIM_EXPORT ssize_t readahead(int fd, off_t offset, size_t length)
{
	return SHIM_OR(read_ahead(fd, offset, length), NEXT(readahead, fd, offset, length));
}

/* This function returns an error number, and does not set errno. */
SHIM_EXPORT int posix_fadvise(int fd, off_t offset, off_t length, int advice)
{
	long rc = read_advise(fd, offset, length, advice);

	return rc == SHIM_PASS ? REAL(posix_fadvise)(fd, offset, length, advice) : (int)-rc;
}
SHIM_ALIAS(posix_fadvise64, posix_fadvise);

SHIM_EXPORT void *mmap(void *address, size_t length, int protection, int flags, int fd,
		       off_t offset)
{
	return (void *)SHIM_OR(map_file(address, length, protection, flags, fd, offset),
			       NEXT(mmap, address, length, protection, flags, fd, offset));
}
SHIM_ALIAS(mmap64, mmap);

SHIM_EXPORT void *mremap(void *address, size_t old_length, size_t new_length, int flags, ...)
{
	/* The fifth argument is passed only with MREMAP_FIXED or MREMAP_DONTUNMAP. */
	void *target = flags & ~MREMAP_MAYMOVE ? VARIADIC(flags, void *) : NULL;

	return (void *)SHIM_OR(map_check_resize(address, old_length, new_length),
			       NEXT(mremap, address, old_length, new_length, flags, target));
}

SHIM_EXPORT int remap_file_pages(void *address, size_t length, int protection, size_t page,
				 int flags)
{
	return SYSCALL_AS(SYS_remap_file_pages, (long)address, (long)length, protection, (long)page,
			  flags);
}
