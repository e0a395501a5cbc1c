/*
 * System calls that have no function in the core. The kernel makes them, once it has been given
 * real descriptors in the place of placeholders, and paths that it can follow.
 */
#include <linux/aio_abi.h>
#include <linux/fanotify.h>
#include <string.h>

#include "shim/base/linux.h"
#include "shim/file/materialize.h"
#include "shim/libc/syscall.h"
#include "shim/ops/fs_info.h"
#include "shim/ops/process.h"

static long escape(long fd)
{
	materialize_fd((int)fd);
	return SHIM_PASS;
}

static long escape_requests(struct iocb *const *requests, long count)
{
	for (long i = 0; requests && i < count; i++)
		if (requests[i])
			materialize_fd((int)requests[i]->aio_fildes);
	return SHIM_PASS;
}

static long escape_sets(const long *a)
{
	for (int i = 1; i <= 3; i++)
		materialize_selected((int)N(0), P(i));
	return SHIM_PASS;
}

static long escape_landlock_rule(long type, const char *rule)
{
	int32_t fd;

	if ((int)type != LINUX_LANDLOCK_RULE_PATH_BENEATH || !rule)
		return SHIM_PASS;
	/* It follows the rule's mask of rights. */
	memcpy(&fd, rule + sizeof(uint64_t), sizeof(fd));
	return escape(fd);
}

static long escape_mount_setting(unsigned command, long fd)
{
	if (command < LINUX_FSCONFIG_SET_PATH || command > LINUX_FSCONFIG_SET_FD)
		return SHIM_PASS;
	return escape(fd);
}

/* Makes a call with another directory and path, as its arguments `at` and `at + 1`. */
static long forward_with(long number, const long *a, int at, int dirfd, const char *path)
{
	long changed[SYSCALL_ARGUMENTS];

	memcpy(changed, a, sizeof(changed));
	changed[at] = dirfd;
	changed[at + 1] = (long)path;
	return syscall_forward(number, changed);
}

/* For a call that acts on the real file at a path, whether or not that is in a dataset. */
static __attribute__((noinline)) long on_real_file(long number, const long *a, int at,
						   unsigned walk_flags)
{
	char buffer[PATH_MAX];

	if (!P(at + 1))
		return escape(N(at));
	return forward_with(number, a, at, (int)N(at),
			    route_for_kernel(buffer, (int)N(at), P(at + 1), walk_flags));
}

/* For a call on attributes, whose arguments start with a directory and a path. */
static struct route to_attributes(const char *call, const long *a, long at_flags, unsigned flags)
{
	/* Where an empty path means the descriptor, most of these take NULL for one too. */
	const char *path = !P(1) && (at_flags & AT_EMPTY_PATH) ? "" : P(1);

	return route_to(call, (int)N(0), path, flags | route_flags_from_at((int)at_flags));
}

static long ask_attributes(const char *call, long number, const long *a, long at_flags, long answer)
{
	struct route route = to_attributes(call, a, at_flags, 0);

	return ROUTE(route, answer, forward_with(number, a, 0, route.dirfd, route.path));
}

static long xattrs_served(const struct lookup *lookup, long number, const long *a, const char *name,
			  long none)
{
	long rc;

	if (!fs_info_shows_sources_xattrs(lookup, name))
		return none;
	rc = forward_with(number, a, 0, AT_FDCWD, lookup->path);
	return rc == -ENOENT ? none : rc;
}

/* `name` is NULL for a list. `none` is the result for a file that has no attributes. */
static long ask_xattrs(const char *call, long number, const long *a, const char *name, long none)
{
	struct route route = to_attributes(call, a, N(2), 0);

	return ROUTE(route, xattrs_served(route.served, number, a, name, none),
		     forward_with(number, a, 0, route.dirfd, route.path));
}

static long change_attributes(const char *call, long number, const long *a, long at_flags)
{
	struct route route = to_attributes(call, a, at_flags, ROUTE_CHANGE);

	return ROUTE_WRITE(route, forward_with(number, a, 0, route.dirfd, route.path));
}

long syscall_adapt(long number, const long *a)
{
	switch (number) {
	case LINUX_getxattrat:
		return ask_xattrs("getxattr", number, a, P(3), -ENODATA);
	case LINUX_listxattrat:
		return ask_xattrs("listxattr", number, a, NULL, 0);
	case LINUX_file_getattr:
		return ask_attributes("file_getattr", number, a, N(4), -EOPNOTSUPP);
	case LINUX_setxattrat:
		return change_attributes("setxattr", number, a, N(2));
	case LINUX_removexattrat:
		return change_attributes("removexattr", number, a, N(2));
	case LINUX_file_setattr:
		return change_attributes("file_setattr", number, a, N(4));
	case LINUX_fchmodat2:
		return change_attributes("chmod", number, a, N(3));

	case LINUX_open_tree:
	case LINUX_open_tree_attr:
	case LINUX_mount_setattr:
		return on_real_file(number, a, 0, route_flags_from_at((int)N(2)));
	case LINUX_fspick:
		return on_real_file(number, a, 0,
				    route_flags_from(!(N(2) & LINUX_FSPICK_SYMLINK_NOFOLLOW),
						     N(2) & LINUX_FSPICK_EMPTY_PATH));
	case SYS_fanotify_mark:
		return on_real_file(number, a, 3,
				    route_flags_from(!(N(1) & FAN_MARK_DONT_FOLLOW), false));

	case LINUX_cachestat:
	case LINUX_quotactl_fd:
	case SYS_finit_module:
	case SYS_open_by_handle_at:
		return escape(N(0));
	case LINUX_fsconfig:
		return escape_mount_setting(N(1), N(4));
	case LINUX_landlock_add_rule:
		return escape_landlock_rule(N(1), P(2));
	case SYS_io_submit:
		return escape_requests(P(2), N(1));
#ifdef SYS_poll
	case SYS_poll:
#endif
	case SYS_ppoll:
		materialize_polled(P(0), (unsigned)N(1));
		return SHIM_PASS;
#ifdef SYS_select
	case SYS_select:
#endif
	case SYS_pselect6:
		return escape_sets(a);
	case SYS_sendmsg:
		process_before_send(P(1));
		return SHIM_PASS;
	case SYS_sendmmsg:
		process_before_send_many(P(1), N(2));
		return SHIM_PASS;

	case SYS_rt_sigaction:
		return syscall_set_action(a);
	case SYS_rt_sigprocmask:
		return syscall_change_mask(number, a);
	default:
		return SHIM_PASS;
	}
}
