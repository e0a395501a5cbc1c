/* Reading and seeking. Each returns SHIM_PASS where the kernel can do it. */
#ifndef SHIM_READ_H
#define SHIM_READ_H

#include <sys/uio.h>

#include "shim/table.h"

/* `at` is NULL to read at the file's offset, and advance it. */
long read_vector(int fd, const struct iovec *parts, int count, const off_t *at);
long read_seek(int fd, off_t offset, int whence);
/* Advice is taken and ignored: it would be about the whole pack. */
long read_advise(int fd, off_t length, int advice);

static inline long read_bytes(int fd, void *data, size_t length, const off_t *at)
{
	return table_peek(fd) ? read_vector(fd, &(struct iovec){ data, length }, 1, at) : SHIM_PASS;
}

/* These have the kernel move a range of the pack. They never return SHIM_PASS. */
long read_sendfile(int to, int from, off_t *at, size_t length);
long read_copy_range(int from, off_t *at, int to, off_t *to_at, size_t length, unsigned flags);
long read_splice(int from, off_t *at, int to, off_t *to_at, size_t length, unsigned flags);

#endif
