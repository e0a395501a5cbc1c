/*
 * A descriptor that Larder keeps open for itself. Inside a host program it may move to another
 * number at any time, because the program may ask for this one with dup2; see shim/fd/private_fd.h.
 *
 * So whoever uses the number without a lock reads it again afterwards, and discards the result if
 * it has changed.
 */
#ifndef CACHESTORE_HOST_BASE_PRIVATE_FD_H
#define CACHESTORE_HOST_BASE_PRIVATE_FD_H

#include <stdatomic.h>

/* It is closed when zeroed, because a private descriptor never has number 0. */
struct cs_private_fd {
	atomic_int fd;
};

/* Returns the descriptor's current number, or -1 if it is closed. */
static inline int cs_private_fd_get(const struct cs_private_fd *descriptor)
{
	const int fd = descriptor->fd;

	return fd != 0 ? fd : -1;
}

#endif
