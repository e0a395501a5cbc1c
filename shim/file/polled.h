/*
 * Only the kernel can wait for a descriptor. So these materialize each one that poll or select is
 * to wait for, and return the set, which may be NULL. They may overlap.
 */
#ifndef SHIM_FILE_POLLED_H
#define SHIM_FILE_POLLED_H

#include <poll.h>
#include <sys/select.h>

struct pollfd *polled_materialize(struct pollfd *fds, nfds_t count);
fd_set *polled_materialize_set(int limit, fd_set *set);

#endif
