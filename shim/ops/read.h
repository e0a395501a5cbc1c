/*
 * Reads and seeks. Unless its comment says otherwise, each function returns the call's result or a
 * negative errno, or SHIM_PASS if the kernel is to handle the call.
 *
 * Where a function takes `at`, it reads at that offset, as pread does. If `at` is NULL, it reads at
 * the file's offset and advances that.
 */
#ifndef SHIM_OPS_READ_H
#define SHIM_OPS_READ_H

#include <sys/uio.h>

#include "shim/file/file.h"

/* As readv or preadv. */
long read_vector(int fd, const struct iovec *parts, int count, const off_t *at);

/* As read or pread of 0 bytes. Unlike a readv of nothing, that fails on a directory. */
long read_nothing(int fd, const off_t *at);

/* As read or pread. It is inline so that a read of an unrelated descriptor costs no call. */
static inline long read_bytes(int fd, void *data, size_t length, const off_t *at)
{
	if (!file_peek(fd))
		return SHIM_PASS;
	if (length == 0)
		return read_nothing(fd, at);
	return read_vector(fd, &(struct iovec){ .iov_base = data, .iov_len = length }, 1, at);
}

/* As lseek. */
long read_seek(int fd, off_t offset, int whence);

/*
 * As readahead and posix_fadvise. On a virtual descriptor they only check their arguments, because
 * advice to the kernel would apply to the pack that many files share.
 */
long read_ahead(int fd, off_t offset, size_t length);
long read_advise(int fd, off_t offset, off_t length, int advice);

/* Returns how many of the `length` bytes at `offset` lie within the file. */
size_t read_clip(const struct file *file, uint64_t offset, size_t length);

/*
 * Takes the `result` of a read by the kernel, and returns it. But if file_checks_reads() and the
 * source's file has changed, it returns -ESTALE. `file` may be NULL.
 */
long read_check_source(const struct file *file, int fd, long result);

#endif
