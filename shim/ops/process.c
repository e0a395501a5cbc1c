/*
 * Follows the life of a process: the shim's constructor, fork, vfork and exec, and descriptors that
 * are sent to another process. shim/file/inherit.c does the work on each descriptor.
 */
#include "shim/ops/process.h"

#include <poll.h>
#include <pthread.h>
#include <string.h>
#include <unistd.h>

#include "shim/base/real.h"
#include "shim/base/sigbus.h"
#include "shim/dataset/agent.h"
#include "shim/file/large.h"
#include "shim/file/materialize.h"
#include "shim/path/dirty_marks.h"

/*
 * The constructor looks at inherited descriptors below this number. A shell gives a command low
 * numbers, and looking at all of them would slow the start of every process.
 */
#define INHERITED_MAX 64

/* The id of the process that is in fork, which tells it from its child. The lock protects it. */
static long forking_process;

void process_before_fork(void)
{
	inherit_by_fork();
	critical_fork_begin();
	forking_process = SYS(getpid);
}

/*
 * Removes the files that the child has in its table, but has no descriptors for. fork copies the
 * descriptors before the memory, and another thread may have opened a file in between. Its number
 * is free in the child, and will be given to another file.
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
	/* A vfork child may not load a new catalog, so it is brought up to date here. */
	catalog_poll();
	inherit_by_fork();
	critical_vfork_begin();
}

/*
 * This does not use a route. A successful exec never returns, so in a vfork child the route's
 * lookup would be lost to the parent for good.
 */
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

/* Materializes each descriptor in an SCM_RIGHTS part of a message. */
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
	/* CMSG_NXTHDR() only reads the message, but does not take a const pointer. */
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

/*
 * A launcher may have redirected output to a file in a dataset in place. The shim did not see that
 * open, but the file must be marked like any other that is written. Likewise, a large file must be
 * checked like any other that is read.
 */
static void examine_inherited(int fd, unsigned kinds)
{
	if ((SYS(fcntl, fd, F_GETFL) & O_ACCMODE) == O_RDONLY)
		large_adopt(fd);
	else if (kinds & CATALOG_HAS_IN_PLACE)
		dirty_marks_set_for_descriptor(fd);
}

static void examine_all_inherited(unsigned kinds)
{
	struct pollfd polled[INHERITED_MAX];
	int count = INHERITED_MAX;

	for (int fd = 0; fd < count; fd++)
		polled[fd] = (struct pollfd){ .fd = fd };
	/*
	 * One call finds which numbers are open. It fails if `ulimit -n` is lower than the count,
	 * and then only the standard descriptors are examined.
	 */
	if (SYS(ppoll, polled, count, &(struct timespec){ 0 }) < 0)
		count = STDERR_FILENO + 1;
	for (int fd = 0; fd < count; fd++)
		if (!file_peek(fd) && !(polled[fd].revents & POLLNVAL))
			examine_inherited(fd, kinds);
}

/*
 * Another library's constructor may call the shim before this one has run, so no wrapper may depend
 * on it.
 */
__attribute__((constructor(PROCESS_START_PRIORITY))) static void process_start(void)
{
	const int saved_errno = errno;
	unsigned kinds;

	real_resolve_all();
	agent_locate();
	pthread_atfork(process_before_fork, process_after_fork, process_after_fork);
	/*
	 * The first poll reads the settings and opens the cache. It is best done before the program
	 * changes its environment or directory, or runs out of descriptors.
	 */
	kinds = catalog_poll();
	if (kinds)
		examine_all_inherited(kinds);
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
