/*
 * posix_spawn. glibc runs its file actions in the child, behind our back, so the paths in them are
 * resolved here first, and the child gets a copy of the list with paths that the kernel knows.
 */
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "shim/base/sigbus.h"
#include "shim/file/materialize.h"
#include "shim/libc/libc.h"
#include "shim/ops/cwd.h"
#include "shim/ops/fd.h"
#include "shim/ops/open.h"

extern __typeof__(posix_spawn) posix_spawn_old, posix_spawnp_old;
#if !__GLIBC_PREREQ(2, 39)
extern __typeof__(posix_spawn) pidfd_spawn, pidfd_spawnp;
#endif

/* glibc's private struct __spawn_action, which has only ever gained kinds. */
struct action {
	enum {
		DO_CLOSE,
		DO_DUP2,
		DO_OPEN,
		DO_CHDIR,
		DO_FCHDIR,
		DO_CLOSEFROM
	} kind;
	union {
		struct {
			int fd, new_fd;
		};
		struct {
			int fd;
			const char *path;
			int flags;
			mode_t mode;
		} open;
		const char *dir;
	};
};

/* What keeps one rewritten action valid until the child has run it. */
struct support {
	char *path;
	int fd;
	struct cache_lock *dirty_lock;
};

struct plan {
	int count;
	struct action *actions;
	struct support *supports;
	int cwd; /* the child's working directory by then: AT_FDCWD, or a descriptor of ours */
};

static long use_path(struct support *support, const char **slot, const char *path)
{
	free(support->path);
	*slot = support->path = strdup(path);
	return support->path ? 0 : -ENOMEM;
}

static long plan_served_open(struct action *action, struct support *support, struct lookup *lookup)
{
	char path[64];
	int fd = open_served_for_kernel(lookup, action->open.flags | O_CLOEXEC);

	if (fd < 0)
		return fd;
	support->fd = fd_move_up(fd);
	/* By our id, since an earlier action may have closed the child's own copy. */
	snprintf(path, sizeof(path), "/proc/%d/fd/%d", getpid(), support->fd);
	action->open.flags &= ~(O_NOFOLLOW | O_CREAT | O_DIRECT);
	return use_path(support, &action->open.path, path);
}

static long plan_kernel_path(struct route *route, struct support *support, const char **slot)
{
	support->dirty_lock = route->dirty_lock;
	route->dirty_lock = NULL;
	return route->path == *slot ? 0 : use_path(support, slot, route->path);
}

static long plan_open(struct plan *plan, struct action *action, struct support *support)
{
	struct route route = open_route("spawn", plan->cwd, action->open.path, action->open.flags);

	route.flags |= ROUTE_NO_PASSTHROUGH;
	return ROUTE(route, plan_served_open(action, support, route.served),
		     plan_kernel_path(&route, support, &action->open.path));
}

static long plan_served_chdir(struct action *action, struct support *support, struct lookup *lookup)
{
	char *real = slab_get_text();
	long rc = real ? cwd_real_dir(real, lookup) : -ENOMEM;

	if (rc == 0)
		rc = use_path(support, &action->dir, real);
	slab_put_text(real);
	return rc;
}

static long plan_chdir(struct plan *plan, struct action *action, struct support *support)
{
	struct route route = route_to("spawn", plan->cwd, action->dir,
				      WALK_OPEN | WALK_FOLLOW | ROUTE_NO_PASSTHROUGH);
	long rc = ROUTE(route, plan_served_chdir(action, support, route.served),
			route_is_in_mapped_source(&route)
				? -EIO
				: plan_kernel_path(&route, support, &action->dir));

	if (rc < 0)
		return rc;
	support->fd = fd_move_up(open_at(plan->cwd, route.given_path, O_PATH | O_CLOEXEC, 0));
	plan->cwd = support->fd;
	return 0;
}

/* Our descriptor for what the child will have under `fd` before action number `index`. */
static int trace_descriptor(const struct plan *plan, int index, int fd)
{
	while (index-- > 0) {
		const struct action *action = &plan->actions[index];

		if (action->kind == DO_OPEN && action->open.fd == fd)
			return plan->supports[index].fd;
		if (action->kind == DO_DUP2 && action->new_fd == fd)
			fd = action->fd;
	}
	return fd;
}

static long plan_actions(struct plan *plan, const posix_spawn_file_actions_t *given)
{
	const int count = given ? given->__used : 0;
	long rc = 0;

	if (count == 0)
		return 0;
	plan->actions = malloc(count * sizeof(*plan->actions));
	plan->supports = malloc(count * sizeof(*plan->supports));
	if (!plan->actions || !plan->supports)
		return -ENOMEM;
	memcpy(plan->actions, given->__actions, count * sizeof(*plan->actions));
	for (; rc == 0 && plan->count < count; plan->count++) {
		struct action *action = &plan->actions[plan->count];
		struct support *support = &plan->supports[plan->count];

		*support = (struct support){ .fd = -1 };
		if (action->kind == DO_OPEN)
			rc = plan_open(plan, action, support);
		else if (action->kind == DO_CHDIR)
			rc = plan_chdir(plan, action, support);
		else if (action->kind == DO_FCHDIR)
			plan->cwd = trace_descriptor(plan, plan->count, action->fd);
	}
	return rc;
}

static void plan_release(struct plan *plan)
{
	for (int i = 0; i < plan->count; i++) {
		if (plan->supports[i].fd >= 0)
			close(plan->supports[i].fd);
		cache_lock_release(plan->supports[i].dirty_lock);
		free(plan->supports[i].path);
	}
	free(plan->supports);
	free(plan->actions);
}

/*
 * Before glibc 2.24, posix_spawn may return before the child has run its actions, unless it is told
 * to use vfork. By then, a descriptor that an action names could be another file's.
 */
static const posix_spawnattr_t *plan_attributes(const struct plan *plan, posix_spawnattr_t *copy,
						const posix_spawnattr_t *given)
{
	for (int i = 0; i < plan->count; i++) {
		if (plan->supports[i].fd < 0 && !plan->supports[i].dirty_lock)
			continue;
		*copy = given ? *given : (posix_spawnattr_t){ 0 };
		copy->__flags |= POSIX_SPAWN_USEVFORK;
		return copy;
	}
	return given;
}

/* Whether the child will use a descriptor, or still have it when its actions are done. */
static bool is_passed_by(int fd, bool close_on_exec, const void *arg)
{
	const posix_spawn_file_actions_t *given = arg;
	const struct action *actions = (const struct action *)given->__actions;

	for (const struct action *it = actions; it < actions + given->__used; it++) {
		if ((it->kind == DO_DUP2 || it->kind == DO_FCHDIR) && it->fd == fd)
			return true;
		if (((it->kind == DO_CLOSE || it->kind == DO_OPEN) && it->fd == fd) ||
		    (it->kind == DO_DUP2 && it->new_fd == fd) ||
		    (it->kind == DO_CLOSEFROM && it->fd <= fd))
			return false;
	}
	return !close_on_exec;
}

static int spawn(__typeof__(posix_spawn) *real, bool searches, pid_t *child, const char *path,
		 const posix_spawn_file_actions_t *actions, const posix_spawnattr_t *attributes,
		 char *const argv[], char *const envp[])
{
	posix_spawn_file_actions_t planned = { 0 };
	struct plan plan = { .cwd = AT_FDCWD };
	posix_spawnattr_t waiting;
	char buffer[PATH_MAX];
	int rc;

	/* A program that asks dlsym() finds our pidfd_spawn even where libc has none. */
	if (!real)
		return ENOSYS;
	inherit_by_program(actions ? is_passed_by : NULL, actions);
	fd_cache_close_all(); /* for a descriptor on the child */
	if (!catalog_poll())
		return SIGBUS_INHERITED(real(child, path, actions, attributes, argv, envp));
	rc = (int)-plan_actions(&plan, actions);
	if (rc == 0) {
		planned.__allocated = planned.__used = plan.count;
		planned.__actions = (struct __spawn_action *)plan.actions;
		if (!searches || strchr(path, '/'))
			path = route_for_kernel(buffer, plan.cwd, path, WALK_FOLLOW);
		rc = SIGBUS_INHERITED(real(child, path, actions ? &planned : NULL,
					   plan_attributes(&plan, &waiting, attributes), argv,
					   envp));
	}
	plan_release(&plan);
	return rc;
}

#define SPAWN(function, real, searches)                                                            \
	SHIM_EXPORT int function(                                                                  \
		pid_t *child, const char *path, const posix_spawn_file_actions_t *actions,         \
		const posix_spawnattr_t *attributes, char *const argv[], char *const envp[])       \
	{                                                                                          \
		return spawn(REAL(real), searches, child, path, actions, attributes, argv, envp);  \
	}

SPAWN(pidfd_spawn, pidfd_spawn, false)
SPAWN(pidfd_spawnp, pidfd_spawnp, true)

/* The old ones give a file without "#!" to the shell. */
SPAWN(posix_spawn_current, posix_spawn, false)
SPAWN(posix_spawnp_current, posix_spawnp, true)
SPAWN(posix_spawn_old, posix_spawn_old, false)
SPAWN(posix_spawnp_old, posix_spawnp_old, true)

LIBC_CURRENT(posix_spawn, "GLIBC_2.15", posix_spawn_current);
LIBC_CURRENT(posix_spawnp, "GLIBC_2.15", posix_spawnp_current);
LIBC_OLD(posix_spawn, "GLIBC_2.2.5", posix_spawn_old);
LIBC_OLD(posix_spawnp, "GLIBC_2.2.5", posix_spawnp_old);
