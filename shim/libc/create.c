/*
 * Wraps the calls that create a descriptor without a path, such as pipe() and socket().
 *
 * The program expects the lowest number that it has not opened, and the fd cache may be keeping a
 * placeholder under that number. So each wrapper empties the fd cache, and then passes the call on.
 */
#include <stdio.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/inotify.h>
#include <sys/mman.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/timerfd.h>
#include <unistd.h>

#include "shim/fd/fd_cache.h"
#include "shim/libc/libc.h"

/* Defines the wrapper `type name parameters`. NOLINTBEGIN(bugprone-macro-parentheses) */
#define CREATES(type, name, parameters, call)                                                      \
	SHIM_EXPORT type name parameters                                                           \
	{                                                                                          \
		fd_cache_close_all();                                                              \
		return call;                                                                       \
	}
/* NOLINTEND(bugprone-macro-parentheses) */

/* clang-format off */
CREATES(int, pipe, (int ends[2]), NEXT(pipe2, ends, 0))
CREATES(int, pipe2, (int ends[2], int flags), NEXT(pipe2, ends, flags))
CREATES(int, socket, (int domain, int type, int protocol), NEXT(socket, domain, type, protocol))
CREATES(int, socketpair, (int domain, int type, int protocol, int ends[2]),
	NEXT(socketpair, domain, type, protocol, ends))
CREATES(int, accept, (int fd, __SOCKADDR_ARG address, socklen_t *length),
	REAL(accept)(fd, address, length))
CREATES(int, accept4, (int fd, __SOCKADDR_ARG address, socklen_t *length, int flags),
	REAL(accept4)(fd, address, length, flags))
CREATES(int, eventfd, (unsigned count, int flags), NEXT(eventfd, count, flags))
CREATES(int, epoll_create, (int size), REAL(epoll_create)(size))
CREATES(int, epoll_create1, (int flags), NEXT(epoll_create1, flags))
CREATES(int, memfd_create, (const char *name, unsigned flags), NEXT(memfd_create, name, flags))
CREATES(int, timerfd_create, (clockid_t clock, int flags), NEXT(timerfd_create, clock, flags))
CREATES(int, signalfd, (int fd, const sigset_t *mask, int flags), REAL(signalfd)(fd, mask, flags))
CREATES(int, inotify_init, (void), NEXT(inotify_init1, 0))
CREATES(int, inotify_init1, (int flags), NEXT(inotify_init1, flags))
CREATES(FILE *, tmpfile, (void), REAL(tmpfile)())
/* clang-format on */

SHIM_ALIAS(tmpfile64, tmpfile);
