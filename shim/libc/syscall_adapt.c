/*
 * Handles the system calls that have no function in the core. The kernel makes them, once their
 * virtual descriptors have been materialized, and their paths replaced with ones that it can
 * follow.
 */
#include <linux/aio_abi.h>
#include <linux/fanotify.h>
#include <string.h>

#include "shim/base/linux.h"
#include "shim/file/materialize.h"
#include "shim/file/polled.h"
#include "shim/libc/syscall.h"
#include "shim/ops/fs_info.h"
#include "shim/ops/process.h"

/* These five materialize the descriptors in a call's arguments, and then return SHIM_PASS. */

static long pass_with_fd(long fd)
{
	materialize_fd((int)fd);
	return SHIM_PASS;
}

static long pass_with_aio_requests(struct iocb *const *requests, long count)
{
	for (long i = 0; requests && i < count; i++)
		if (requests[i])
			materialize_fd((int)requests[i]->aio_fildes);
	return SHIM_PASS;
}

/* select takes a limit, and then the sets for reading, writing and exceptions. */
static long pass_with_fd_sets(const long *args)
{
	for (int i = 1; i <= 3; i++)
		polled_materialize_set((int)N(0), P(i));
	return SHIM_PASS;
}

static long pass_with_landlock_rule(long type, const char *rule)
{
	int32_t fd;

	if ((int)type != LINUX_LANDLOCK_RULE_PATH_BENEATH || !rule)
		return SHIM_PASS;
	/* Such a rule is a 64-bit mask of rights, and then the descriptor. */
	memcpy(&fd, rule + sizeof(uint64_t), sizeof(fd));
	return pass_with_fd(fd);
}

/*
 * fsconfig's last argument is a descriptor only for the commands that set a path or a descriptor.
 */
static long pass_with_fsconfig_fd(unsigned command, long fd)
{
	if (command < LINUX_FSCONFIG_SET_PATH || command > LINUX_FSCONFIG_SET_FD)
		return SHIM_PASS;
	return pass_with_fd(fd);
}

/* Makes a call with `dirfd` as its argument number `at`, and `path` as the next. */
static long forward_with(long number, const long *args, int at, int dirfd, const char *path)
{
	long changed[SYSCALL_ARGUMENTS];

	memcpy(changed, args, sizeof(changed));
	changed[at] = dirfd;
	changed[at + 1] = (long)path;
	return syscall_forward(number, changed);
}

/*
 * Makes a call that acts on the real file at a path, whether or not that is in a dataset. Its
 * argument number `at` is a directory, and the next is the path. This function is not inlined, so
 * that other calls do not need stack space for its buffer.
 */
static __attribute__((noinline)) long forward_to_real_file(long number, const long *args, int at,
							   unsigned walk_flags)
{
	const int dirfd = (int)N(at);
	const char *path = P(at + 1);
	char buffer[PATH_MAX];

	if (!path)
		return pass_with_fd(dirfd);
	path = route_for_kernel(buffer, dirfd, path, walk_flags);
	return forward_with(number, args, at, dirfd, path);
}

/* Returns the route of a call on attributes, whose arguments start with a directory and a path. */
static struct route route_to_attributes(const char *call, const long *args, long at_flags,
					unsigned flags)
{
	const char *path = P(1);

	/*
	 * Where an empty path means the descriptor itself, most of these calls take NULL for one.
	 */
	if (!path && (at_flags & AT_EMPTY_PATH))
		path = "";
	return route_to(call, (int)N(0), path, flags | route_flags_from_at((int)at_flags));
}

/* `served_result` is the result for a file that the shim serves. */
static long get_attributes(const char *call, long number, const long *args, long at_flags,
			   long served_result)
{
	struct route route = route_to_attributes(call, args, at_flags, 0);

	return ROUTE(route, served_result, forward_with(number, args, 0, route.dirfd, route.path));
}

static long get_served_xattrs(const struct lookup *lookup, long number, const long *args,
			      const char *name, long absent_result)
{
	long rc;

	if (!fs_info_uses_source_xattrs(lookup, name))
		return absent_result;
	rc = forward_with(number, args, 0, AT_FDCWD, lookup->path);
	/* The file is still served if it has been deleted at the source. */
	return rc == -ENOENT ? absent_result : rc;
}

/*
 * Gets the extended attribute `name`, or lists them all if that is NULL. `absent_result` is the
 * result for a file that has none.
 */
static long get_xattrs(const char *call, long number, const long *args, const char *name,
		       long absent_result)
{
	struct route route = route_to_attributes(call, args, N(2), 0);

	return ROUTE(route, get_served_xattrs(route.served, number, args, name, absent_result),
		     forward_with(number, args, 0, route.dirfd, route.path));
}

static long change_attributes(const char *call, long number, const long *args, long at_flags)
{
	struct route route = route_to_attributes(call, args, at_flags, ROUTE_CHANGE);

	return ROUTE_WRITE(route, forward_with(number, args, 0, route.dirfd, route.path));
}

static unsigned walk_flags_of_fspick(long flags)
{
	const bool follows = !(flags & LINUX_FSPICK_SYMLINK_NOFOLLOW);

	return route_flags_from(follows, flags & LINUX_FSPICK_EMPTY_PATH);
}

static unsigned walk_flags_of_fanotify_mark(long flags)
{
	const bool follows = !(flags & FAN_MARK_DONT_FOLLOW);

	return route_flags_from(follows, false);
}

long syscall_adapt(long number, const long *args)
{
	switch (number) {
	/* These get or change the attributes of a file at a path. */
	case LINUX_getxattrat:
		return get_xattrs("getxattr", number, args, P(3), -ENODATA);
	case LINUX_listxattrat:
		return get_xattrs("listxattr", number, args, NULL, 0);
	case LINUX_file_getattr:
		return get_attributes("file_getattr", number, args, N(4), -EOPNOTSUPP);
	case LINUX_setxattrat:
		return change_attributes("setxattr", number, args, N(2));
	case LINUX_removexattrat:
		return change_attributes("removexattr", number, args, N(2));
	case LINUX_file_setattr:
		return change_attributes("file_setattr", number, args, N(4));
	case LINUX_fchmodat2:
		return change_attributes("chmod", number, args, N(3));

	/* These need a path to a real file. */
	case LINUX_open_tree:
	case LINUX_open_tree_attr:
	case LINUX_mount_setattr:
		return forward_to_real_file(number, args, 0, route_flags_from_at((int)N(2)));
	case LINUX_fspick:
		return forward_to_real_file(number, args, 0, walk_flags_of_fspick(N(2)));
	case SYS_fanotify_mark:
		return forward_to_real_file(number, args, 3, walk_flags_of_fanotify_mark(N(1)));

	/* These need real descriptors. */
	case LINUX_cachestat:
	case LINUX_quotactl_fd:
	case SYS_finit_module:
	case SYS_open_by_handle_at:
		return pass_with_fd(N(0));
	case LINUX_fsconfig:
		return pass_with_fsconfig_fd(N(1), N(4));
	case LINUX_landlock_add_rule:
		return pass_with_landlock_rule(N(1), P(2));
	case SYS_io_submit:
		return pass_with_aio_requests(P(2), N(1));
#ifdef SYS_poll
	case SYS_poll:
#endif
	case SYS_ppoll:
		polled_materialize(P(0), (unsigned)N(1));
		return SHIM_PASS;
#ifdef SYS_select
	case SYS_select:
#endif
	case SYS_pselect6:
		return pass_with_fd_sets(args);
	case SYS_sendmsg:
		process_before_send(P(1));
		return SHIM_PASS;
	case SYS_sendmmsg:
		process_before_send_many(P(1), N(2));
		return SHIM_PASS;

	/* These may concern SIGBUS. */
	case SYS_rt_sigaction:
		return syscall_set_action(args);
	case SYS_rt_sigprocmask:
		return syscall_change_mask(number, args);
	default:
		return SHIM_PASS;
	}
}
