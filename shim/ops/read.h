/* Reading and seeking. Each returns SHIM_PASS where the kernel can do it. */
#ifndef SHIM_OPS_READ_H
#define SHIM_OPS_READ_H

#include <sys/uio.h>

#include "shim/file/file.h"

/* `at` is NULL to read at the file's offset, and advance it. */
long read_vector(int fd, const struct iovec *parts, int count, const off_t *at);
/* A plain read of no bytes, which unlike an empty vector fails on a directory. */
long read_nothing(int fd, const off_t *at);
long read_seek(int fd, off_t offset, int whence);
long read_ahead(int fd);
/* Advice is taken and ignored: it would be about the whole pack. */
long read_advise(int fd, off_t length, int advice);

static inline long read_bytes(int fd, void *data, size_t length, const off_t *at)
{
	if (!file_peek(fd))
		return SHIM_PASS;
	return length ? read_vector(fd, &(struct iovec){ data, length }, 1, at)
		      : read_nothing(fd, at);
}

/* How much of a range lies within the file. */
size_t read_clip(const struct file *file, uint64_t offset, size_t length);
/* The result of a read by the kernel, or -ESTALE if the file needs checking and has changed. */
long read_check_source(const struct file *file, int fd, long result);

#endif
