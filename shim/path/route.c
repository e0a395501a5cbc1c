#include "shim/path/route.h"

#include <string.h>

#include "shim/base/log.h"
#include "shim/dataset/identity.h"
#include "shim/dataset/source_dir.h"
#include "shim/file/file.h"
#include "shim/path/dirty_marks.h"
#include "shim/path/passthrough.h"
#include "shim/path/walk.h"
#include "shim/path/write_policy.h"

#define RETRIES_MAX 16

unsigned route_flags_from(bool follows, bool may_be_empty)
{
	return (follows ? WALK_FOLLOW : 0) | (may_be_empty ? WALK_EMPTY : 0);
}

unsigned route_flags_from_at(int at_flags)
{
	return route_flags_from(!(at_flags & AT_SYMLINK_NOFOLLOW), at_flags & AT_EMPTY_PATH);
}

static void release_lookup(struct route *route)
{
	if (route->lookup)
		lookup_release(route->lookup);
	route->lookup = route->served = NULL;
}

static bool finish(struct route *route)
{
	release_lookup(route);
	if (route->dirty_lock)
		cache_lock_release(route->dirty_lock);
	return false;
}

static bool fail(struct route *route, int rc)
{
	log_debug("%s '%s': %s", route->call, route->given_path, cs_strerror(rc));
	route->result = rc;
	return finish(route);
}

static bool prepare_for_kernel(struct route *route)
{
	const struct lookup *lookup = route->lookup;
	const bool is_named = *route->given_path || (route->flags & WALK_OPEN);
	const bool path_is_rewritten = lookup && lookup->path_is_rewritten && is_named;

	route->served = NULL;
	route->dirfd = path_is_rewritten ? AT_FDCWD : route->given_dirfd;
	route->path = path_is_rewritten ? lookup->path : route->given_path;
	/* The call may block and be cancelled, so hold nothing that is not needed. */
	if (lookup && !lookup->touched && !path_is_rewritten && lookup->kind != LOOKUP_ANCESTOR)
		release_lookup(route);
	return true;
}

static bool pass(struct route *route)
{
	log_debug("%s '%s': %s", route->call, route->given_path,
		  route->lookup && route->lookup->dataset ? "passed to the source"
							  : "passed through");
	return prepare_for_kernel(route);
}

static bool serve(struct route *route)
{
	struct lookup *lookup = route->lookup;

	if (lookup->kind == LOOKUP_ANCESTOR)
		lookup->entry = identity_of_ancestor(lookup->path, lookup->length);
	log_debug("%s '%s': served as '%s'", route->call, route->given_path, lookup->path);
	route->served = lookup;
	return true;
}

static int walk(struct route *route)
{
	const unsigned flags = route->flags | (route->flags & ROUTE_WRITES ? WALK_WRITE : 0);

	for (;; catalog_poll()) {
		int rc;

		release_lookup(route);
		rc = walk_path(&route->lookup, route->given_dirfd, route->given_path, flags);
		/* A fill drops marks once it has published, so they count only with its index. */
		if (rc == SHIM_PASS || !route->lookup || !route->lookup->touched ||
		    !catalog_is_outdated(route->lookup->catalog) || ++route->retries > RETRIES_MAX)
			return rc;
	}
}

static bool decide_write(struct route *route)
{
	int rc;

	fd_cache_close_all(); /* marking may take the last free number */
	rc = write_policy_apply(route);
	if (rc == SHIM_PASS)
		return serve(route);
	return rc < 0 ? fail(route, rc) : pass(route);
}

/* With `asked`, the kernel has already failed on the caller's own path. */
static bool decide(struct route *route, bool kernel_failed)
{
	int rc = walk(route);
	const struct lookup *lookup = route->lookup;

	route->stage = ROUTE_STAGE_WALKED;
	if (rc == SHIM_PASS) {
		release_lookup(route);
		return kernel_failed ? finish(route) : pass(route);
	}
	if (rc < 0 || !lookup)
		return fail(route, rc);
	if (route->flags & ROUTE_WRITES)
		return decide_write(route);
	if (lookup->kind == LOOKUP_ABSENT)
		return fail(route, -ENOENT);
	if (lookup->kind == LOOKUP_ANCESTOR && !kernel_failed && !(route->flags & WALK_OPEN))
		return pass(route);
	if (lookup->kind != LOOKUP_REAL)
		return serve(route);

	if (lookup->complete && !lookup->touched && !lookup->path_is_rewritten &&
	    !(route->flags & ROUTE_NO_PASSTHROUGH))
		passthrough_learn(route->given_dirfd, route->given_path,
				  route->flags & WALK_FOLLOW);
	return kernel_failed && !lookup->path_is_rewritten ? finish(route) : pass(route);
}

static bool begin(struct route *route)
{
	const char *path = route->given_path;
	const unsigned flags = route->flags;

	route->stage = ROUTE_STAGE_GUESSED;
	route->dirfd = route->given_dirfd;
	route->path = path;
	if (!catalog_poll() || !path)
		return true;
	if (flags & (ROUTE_WRITES | ROUTE_DIRECTORY | ROUTE_NO_PASSTHROUGH) ||
	    !passthrough_is_likely(route->given_dirfd, path, flags & WALK_FOLLOW))
		return decide(route, false);
	log_debug("%s '%s': passed through", route->call, path);
	return true;
}

/* The kernel has no mapped dataset, and it takes a placeholder under /proc for a loop. */
static bool reconsider_guess(struct route *route)
{
	const bool had_datasets = catalog_poll();
	const unsigned kinds = catalog_poll_for_cache();

	if (!kinds || !route->given_path)
		return finish(route);
	if (route->result == -ENOENT &&
	    (!(kinds & CATALOG_HAS_MAPPED) ||
	     (had_datasets && passthrough_confirms_absence(route->given_dirfd, route->given_path))))
		return finish(route);
	route->flags |= WALK_THOROUGH;
	return decide(route, true);
}

static bool reconsider_walk(struct route *route)
{
	const struct lookup *lookup = route->lookup;

	if (!lookup || route->served || (route->flags & ROUTE_WRITES))
		return finish(route);
	if (lookup->kind == LOOKUP_ANCESTOR)
		return serve(route);
	if (lookup->dataset && lookup->dataset->state < 0 && !source_dir_exists(lookup->dataset))
		return fail(route, -EIO);
	/* A link that is newer than the index may lead to a mapped dataset. */
	if (lookup->dataset && !(route->flags & WALK_THOROUGH) &&
	    (catalog_poll() & CATALOG_HAS_MAPPED)) {
		route->flags |= WALK_THOROUGH;
		return decide(route, !lookup->path_is_rewritten);
	}
	return finish(route);
}

static bool advance(struct route *route)
{
	if (route->stage == ROUTE_STAGE_NEW)
		return begin(route);
	if (route->result >= 0)
		return finish(route);
	if (route->result == SHIM_PASS)
		return pass(route);
	if (route->result == SHIM_RETRY) {
		catalog_poll();
		return ++route->retries > RETRIES_MAX ? fail(route, -EIO) : decide(route, false);
	}
	/* The program's need of a descriptor comes before ours. */
	if (route->result == -EMFILE && route->retries++ == 0 && catalog_poll() &&
	    !critical_in_vfork_child() && packs_drop_idle())
		return true;
	if (route->stage == ROUTE_STAGE_GUESSED &&
	    (route->result == -ENOENT || route->result == -ELOOP))
		return reconsider_guess(route);
	return route->result == -ENOENT ? reconsider_walk(route) : finish(route);
}

bool route_advance(struct route *route)
{
	const bool goes_on = advance(route);

	if (goes_on && !route->served && (route->flags & WALK_OPEN))
		fd_cache_close_all();
	return goes_on;
}

long route_move_dirty_lock(struct route *route, long fd)
{
	struct file *file;

	if (fd < 0 || critical_in_vfork_child() || !fd_table_ensure((int)fd, false))
		return fd;
	file = file_create(FILE_WRITER, NULL, 0);
	if (!file)
		return fd;
	file->name_hash = dirty_marks_hash_name((int)fd);
	file->dirty_lock = route->dirty_lock;
	route->dirty_lock = NULL;
	return file_install(file, (int)fd);
}

const char *route_for_kernel(char buffer[PATH_MAX], int dirfd, const char *path, unsigned flags)
{
	struct lookup *lookup = NULL;

	if (path && catalog_poll() && walk_path(&lookup, dirfd, path, flags | WALK_THOROUGH) == 0 &&
	    lookup->path_is_rewritten && strlen(lookup->path) < PATH_MAX)
		path = memcpy(buffer, lookup->path, strlen(lookup->path) + 1);
	lookup_release(lookup);
	return path;
}
