/*
 * Wraps the calls that hand descriptors on to where the shim cannot follow: to the kernel to wait
 * for, to glibc's threads for asynchronous reads, or to another process. Virtual descriptors are
 * materialized first.
 */
#include <aio.h>
#include <poll.h>
#include <sys/epoll.h>
#include <sys/select.h>

#include "shim/file/large.h"
#include "shim/file/materialize.h"
#include "shim/file/polled.h"
#include "shim/libc/libc.h"
#include "shim/ops/fd.h"
#include "shim/ops/process.h"

/* glibc's header says that poll() only writes to its array, so GCC warns when we read it. */
#if !defined(__clang__)
#pragma GCC diagnostic ignored "-Wmaybe-uninitialized"
#endif

SHIM_EXPORT int poll(struct pollfd *fds, nfds_t count, int timeout)
{
	return REAL(poll)(polled_materialize(fds, count), count, timeout);
}
SHIM_ALIAS(__poll, poll);

SHIM_EXPORT int __poll_chk(struct pollfd *fds, nfds_t count, int timeout, size_t available)
{
	libc_check_size(count, available / sizeof(*fds));
	return poll(fds, count, timeout);
}

SHIM_EXPORT int ppoll(struct pollfd *fds, nfds_t count, const struct timespec *timeout,
		      const sigset_t *signals)
{
	return REAL(ppoll)(polled_materialize(fds, count), count, timeout, signals);
}

SHIM_EXPORT int __ppoll_chk(struct pollfd *fds, nfds_t count, const struct timespec *timeout,
			    const sigset_t *signals, size_t available)
{
	libc_check_size(count, available / sizeof(*fds));
	return ppoll(fds, count, timeout, signals);
}

SHIM_EXPORT int select(int limit, fd_set *in, fd_set *out, fd_set *errors, struct timeval *timeout)
{
	return REAL(select)(limit, polled_materialize_set(limit, in),
			    polled_materialize_set(limit, out),
			    polled_materialize_set(limit, errors), timeout);
}

SHIM_EXPORT int pselect(int limit, fd_set *in, fd_set *out, fd_set *errors,
			const struct timespec *timeout, const sigset_t *signals)
{
	return REAL(pselect)(limit, polled_materialize_set(limit, in),
			     polled_materialize_set(limit, out),
			     polled_materialize_set(limit, errors), timeout, signals);
}

/* The kernel refuses to watch a regular file or a directory with epoll. */
SHIM_EXPORT int epoll_ctl(int epoll, int operation, int fd, struct epoll_event *event)
{
	return SHIM_OR(fd_fixed_result(fd, -EPERM), NEXT(epoll_ctl, epoll, operation, fd, event));
}

/* If either step fails, the descriptor is one on which the request fails too. */
static void prepare_read(const struct aiocb *request)
{
	materialize_fd(request->aio_fildes);
	large_check_now(request->aio_fildes, request->aio_offset, request->aio_nbytes);
}

SHIM_EXPORT int aio_read(struct aiocb *request)
{
	prepare_read(request);
	return REAL(aio_read)(request);
}
SHIM_ALIAS(aio_read64, aio_read);

SHIM_EXPORT int lio_listio(int mode, struct aiocb *const requests[], int count,
			   struct sigevent *event)
{
	for (int i = 0; i < count; i++)
		if (requests[i] && requests[i]->aio_lio_opcode == LIO_READ)
			prepare_read(requests[i]);
	return REAL(lio_listio)(mode, requests, count, event);
}
SHIM_ALIAS(lio_listio64, lio_listio);

SHIM_EXPORT ssize_t sendmsg(int fd, const struct msghdr *message, int flags)
{
	process_before_send(message);
	return NEXT(sendmsg, fd, message, flags);
}

SHIM_EXPORT int sendmmsg(int fd, struct mmsghdr *messages, unsigned count, int flags)
{
	process_before_send_many(messages, count);
	return NEXT(sendmmsg, fd, messages, count, flags);
}
