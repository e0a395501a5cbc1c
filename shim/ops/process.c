#include "shim/ops/process.h"

#include <pthread.h>
#include <string.h>
#include <unistd.h>

#include "shim/base/real.h"
#include "shim/base/sigbus.h"
#include "shim/dataset/agent.h"
#include "shim/file/materialize.h"
#include "shim/path/dirty_marks.h"

/* A shell gives a command the low numbers. */
#define INHERITED_MAX 64

static long forking_process; /* guarded by the lock */

void process_before_fork(void)
{
	inherit_by_fork();
	critical_fork_begin();
	forking_process = SYS(getpid);
}

/*
 * The kernel copies the descriptors before the memory. So the child's table may have files that
 * other threads opened in between, under numbers that are free here and will be used again.
 */
static void forget_uninherited(void)
{
	for (int fd = 0; fd < fd_table_file_limit(); fd++) {
		const uintptr_t value = file_peek(fd);

		if (value && !(value & FD_TABLE_PRIVATE) && SYS(fcntl, fd, F_GETFD) == -EBADF)
			file_put(file_remove(fd));
	}
}

void process_after_fork(void)
{
	if (fd_table_file_limit() > 0 && SYS(getpid) != forking_process)
		forget_uninherited();
	critical_fork_end();
}

void process_before_vfork(void)
{
	catalog_poll(); /* the child cannot */
	inherit_by_fork();
	critical_vfork_begin();
}

/* Not a route, whose memory a vfork child that succeeded would never give back. */
long process_exec(int dirfd, const char *path, char *const argv[], char *const envp[], int flags)
{
	char buffer[PATH_MAX];

	inherit_by_exec();
	path = route_for_kernel(buffer, dirfd, path, WALK_FOLLOW);
	if (dirfd == AT_FDCWD && flags == 0)
		return SIGBUS_INHERITED(FORWARD(execve, path, argv, envp));
	materialize_fd(dirfd);
	return SIGBUS_INHERITED(FORWARD(execveat, dirfd, path, argv, envp, flags));
}

static void materialize_rights(const struct cmsghdr *part)
{
	for (size_t at = CMSG_LEN(0); at + sizeof(int) <= part->cmsg_len; at += sizeof(int)) {
		int fd;

		memcpy(&fd, (const char *)part + at, sizeof(fd));
		materialize_fd(fd);
	}
}

void process_before_send(const struct msghdr *message)
{
	struct msghdr *readable = (struct msghdr *)message;
	const char *end;

	if (fd_table_file_limit() == 0 || !message || !message->msg_control)
		return;
	end = (const char *)message->msg_control + message->msg_controllen;
	for (struct cmsghdr *part = CMSG_FIRSTHDR(readable); part;
	     part = CMSG_NXTHDR(readable, part))
		if (part->cmsg_level == SOL_SOCKET && part->cmsg_type == SCM_RIGHTS &&
		    part->cmsg_len <= (size_t)(end - (const char *)part))
			materialize_rights(part);
}

void process_before_send_many(const struct mmsghdr *messages, unsigned count)
{
	for (unsigned i = 0; messages && i < count; i++)
		process_before_send(&messages[i].msg_hdr);
}

static bool is_open_for_writing(const struct pollfd *polled)
{
	return !(polled->revents & POLLNVAL) &&
	       (SYS(fcntl, polled->fd, F_GETFL) & O_ACCMODE) != O_RDONLY;
}

/* A launcher may have sent output to a file in a dataset, which is a write like any other. */
static void mark_inherited_writers(void)
{
	struct pollfd polled[INHERITED_MAX];
	int count = INHERITED_MAX;

	for (int fd = 0; fd < count; fd++)
		polled[fd] = (struct pollfd){ .fd = fd };
	/* One call finds the numbers that are open. It fails if `ulimit -n` allows fewer. */
	if (SYS(ppoll, polled, count, &(struct timespec){ 0 }) < 0)
		count = STDERR_FILENO + 1;
	for (int fd = 0; fd < count; fd++)
		if (!file_peek(fd) && is_open_for_writing(&polled[fd]))
			dirty_marks_set_for_descriptor(fd);
}

/* Other libraries' constructors may have called us already, so no hook depends on this one. */
__attribute__((constructor)) static void process_start(void)
{
	const int saved_errno = errno;

	real_resolve_all();
	agent_locate();
	pthread_atfork(process_before_fork, process_after_fork, process_after_fork);
	/* Before the program changes its environment or directory, or runs out of descriptors. */
	if (catalog_poll() & CATALOG_HAS_IN_PLACE)
		mark_inherited_writers();
	errno = saved_errno;
}

/*
 * A program built with GCC's AddressSanitizer refuses to start if any library comes before the
 * sanitizer's own. This is the one export that is not libc's.
 */
SHIM_EXPORT const char *__asan_default_options(void)
{
	return "verify_asan_link_order=0";
}
