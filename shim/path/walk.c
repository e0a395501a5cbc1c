#include "shim/path/walk.h"

#include <string.h>
#include <sys/param.h>

#include "cachestore/host/read/links.h"
#include "shim/base/critical.h"
#include "shim/dataset/dirty.h"
#include "shim/fd/fd_cache.h"
#include "shim/path/proc.h"
#include "shim/path/resolve_rules.h"
#include "shim/path/walk_fd.h"

/* The kernel refuses that without a look at the last name. */
static bool creates_with_final_slash(const struct lookup *lookup)
{
	return (lookup->flags & WALK_OPEN) && (lookup->flags & WALK_CREATE) && *lookup->rest == '/';
}

static bool should_follow(const struct lookup *lookup)
{
	if (!path_is_all_slashes(lookup->rest))
		return true;
	if (creates_with_final_slash(lookup))
		return false;
	return !(lookup->flags & WALK_NAME) &&
	       ((lookup->flags & WALK_FOLLOW) || *lookup->rest == '/');
}

static bool is_above(const struct lookup *lookup, unsigned kinds)
{
	return !lookup->dataset &&
	       catalog_has_below(lookup->catalog, lookup->path, lookup->length, kinds);
}

/* Goes to the start of an absolute path, and straight on to a prefix that it begins with. */
static int start_at_root(struct lookup *lookup)
{
	struct dataset *dataset = catalog_find_dataset(lookup->catalog, lookup->rest);

	lookup->anchor = 0;
	if (!dataset || (lookup->flags & WALK_NO_XDEV))
		return lookup_jump(lookup, "/");
	lookup->rest += dataset->prefix_length;
	memcpy(lookup->path, dataset->prefix, dataset->prefix_length);
	lookup_truncate(lookup, dataset->prefix_length);
	return lookup_enter(lookup, dataset);
}

static int go_up_to(struct lookup *lookup, size_t length)
{
	lookup_truncate(lookup, length);
	lookup->anchor = MIN(lookup->anchor, length);
	return lookup_locate(lookup);
}

/* Continues with a link's text in the place of the last component. */
static int follow_link(struct lookup *lookup, const char *target, size_t length)
{
	int rc = cs_link_count(&lookup->links, length);

	if (rc == 0)
		rc = resolve_rules_check_link(lookup, *target == '/');
	if (rc == 0)
		rc = cs_link_splice(&lookup->rest, lookup->spliced, sizeof(lookup->spliced), target,
				    length);
	if (rc < 0)
		return rc;
	if (*lookup->rest != '/')
		return go_up_to(lookup, lookup_parent_length(lookup));
	return lookup->flags & WALK_IN_ROOT ? go_up_to(lookup, lookup->anchor)
					    : start_at_root(lookup);
}

static int step_proc_link(struct lookup *lookup, int fd)
{
	int rc;

	if (!critical_in_vfork_child())
		fd_cache_close(fd);
	if (should_follow(lookup))
		return walk_fd_follow(lookup, fd);
	rc = lookup->flags & WALK_READLINK ? walk_fd_jump(lookup, fd, true) : LOOKUP_STOP;
	lookup->kind = rc == LOOKUP_CONTINUE ? LOOKUP_MAGIC_LINK : LOOKUP_REAL;
	return rc == LOOKUP_CONTINUE ? LOOKUP_DONE : rc;
}

static int step_maybe_link(struct lookup *lookup)
{
	char *target = lookup->path + lookup->length + 1; /* the rest of the buffer is free */
	long length = sys_readlink(lookup->path, target, sizeof(lookup->path) - lookup->length - 1);

	if (length >= 0)
		return follow_link(lookup, target, length);
	if (length == -EINVAL || (length == -ENOENT && path_is_all_slashes(lookup->rest)))
		return LOOKUP_CONTINUE;
	return LOOKUP_STOP;
}

static int step_real(struct lookup *lookup)
{
	struct dataset *dataset =
		lookup->dataset ? NULL : catalog_find_dataset(lookup->catalog, lookup->path);
	int fd;

	if (dataset)
		return lookup_enter(lookup, dataset);
	if (lookup->dataset && !(lookup->flags & (WALK_THOROUGH | WALK_WRITE)))
		return LOOKUP_STOP;
	/* A prefix is canonical, so what is above it is no link. */
	if (is_above(lookup, CATALOG_HAS_IN_PLACE | CATALOG_HAS_MAPPED))
		return LOOKUP_CONTINUE;
	switch (proc_classify(lookup->path, &fd)) {
	case PROC_ABOVE_LINK:
		/* Every rule forbids the links in /proc that could lead to a dataset. */
		if (lookup->flags & WALK_RULES)
			return LOOKUP_STOP;
		lookup->touched = true;
		return LOOKUP_CONTINUE;
	case PROC_LINK:
		return step_proc_link(lookup, fd);
	case PROC_OTHER:
		return LOOKUP_STOP;
	default:
		return should_follow(lookup) ? step_maybe_link(lookup) : LOOKUP_CONTINUE;
	}
}

static bool refuses_write_without_lookup(const struct lookup *lookup)
{
	if (!(lookup->flags & WALK_WRITE) || lookup->dataset->in_place ||
	    !path_is_all_slashes(lookup->rest) || !lookup_may_search(lookup))
		return false;
	return (lookup->flags & WALK_REMOVE) || creates_with_final_slash(lookup);
}

/*
 * Checks a name that the walk is about to go past: a link, or a file that may have become a
 * directory. A link that leads on to a bulk file costs nothing; see walk_path().
 */
static void check_intermediate(struct lookup *lookup)
{
	const bool is_link = S_ISLNK(lookup->entry.mode);
	const bool is_passed = is_link ? should_follow(lookup) : *lookup->rest == '/';

	if (!is_passed || !lookup_needs_check(lookup))
		return;
	if (is_link && !path_is_all_slashes(lookup->rest) && !(lookup->flags & WALK_CHECK_LINKS))
		lookup->via_live_link = true;
	else
		lookup_check(lookup);
}

static int step_name(struct lookup *lookup, const char *name, size_t length)
{
	int rc;

	if (lookup->length + length + sizeof("//") > sizeof(lookup->path))
		return -ENAMETOOLONG;
	lookup->path[lookup->length] = '/';
	memcpy(lookup->path + lookup->length + 1, name, length);
	lookup_truncate(lookup, lookup->length + 1 + length);
	rc = resolve_rules_check_descent(lookup);
	if (rc < 0)
		return rc;
	if (!lookup->indexed)
		return step_real(lookup);

	/* The kernel refuses to write to some last names without looking at them. */
	rc = refuses_write_without_lookup(lookup) ? -ENOENT
						  : lookup_child(lookup, length, lookup->length);
	if (rc == -ENOENT && path_is_all_slashes(lookup->rest)) {
		lookup->kind = LOOKUP_ABSENT;
		return LOOKUP_DONE;
	}
	if (rc != LOOKUP_CONTINUE)
		return rc;
	/* In place the link is still there, and `rm -r` must not take it for a directory. */
	if (lookup->via_link && (lookup->entry.flags & CS_ENTRY_FOLLOWED) && !should_follow(lookup))
		lookup->indexed = false;
	if (lookup->indexed && !S_ISDIR(lookup->entry.mode))
		check_intermediate(lookup);
	if (!lookup->indexed)
		return step_real(lookup);
	if (S_ISLNK(lookup->entry.mode) && should_follow(lookup))
		return follow_link(lookup, lookup->entry.target, lookup->entry.target_length);
	return LOOKUP_CONTINUE;
}

/* Outside the index, ".." is ours to apply only where the kernel would apply it too. */
static bool can_apply_dot_dot(struct lookup *lookup)
{
	struct stat st;
	bool is_dir = sys_stat(AT_FDCWD, lookup->path, &st, 0) == 0 && S_ISDIR(st.st_mode);
	int fd;

	if (!is_above(lookup, CATALOG_HAS_MAPPED))
		return is_dir && proc_classify(lookup->path, &fd) == PROC_OUTSIDE;
	lookup->path_is_rewritten |= !is_dir;
	return true;
}

/* `place->rest` starts with "." or "..", of that length. */
static int step_dots(struct lookup *lookup, size_t length)
{
	lookup->ends_in_dots = path_is_all_slashes(lookup->rest + length);
	if (lookup->indexed && !lookup_may_search(lookup))
		return lookup->dataset->in_place ? LOOKUP_STOP : -EACCES;
	/* No such name can be made or removed, and the kernel has its own error for each try. */
	if (lookup->ends_in_dots && (lookup->flags & WALK_NAME))
		return lookup->indexed && !lookup->dataset->in_place ? LOOKUP_DONE : LOOKUP_STOP;
	if (length == 2 && lookup->via_link)
		return LOOKUP_STOP;
	if (length == 2 && !lookup->indexed && lookup->length > 0 && !can_apply_dot_dot(lookup))
		return LOOKUP_STOP;
	lookup->rest += length;
	lookup->took_dot_dot |= length == 2;
	if (length == 1 || ((lookup->flags & WALK_IN_ROOT) && lookup->length == lookup->anchor))
		return LOOKUP_CONTINUE;
	return resolve_rules_check_ascent(lookup) ?: go_up_to(lookup, lookup_parent_length(lookup));
}

static int step(struct lookup *lookup)
{
	const char *name = lookup->rest;
	size_t length;

	while (*name == '/')
		name++;
	length = strchrnul(name, '/') - name;
	if (length == 0)
		return LOOKUP_DONE;
	if (lookup->indexed && !S_ISDIR(lookup->entry.mode))
		return -ENOTDIR;
	if (length <= 2 && name[0] == '.' && name[length - 1] == '.') {
		lookup->rest = name;
		return step_dots(lookup, length);
	}
	lookup->rest = name + length;
	return step_name(lookup, name, length);
}

static int start(struct lookup *lookup, int dirfd)
{
	int rc;

	lookup->took_dot_dot = false;
	lookup->from_root = *lookup->rest == '/' && !(lookup->flags & WALK_IN_ROOT);
	if (lookup->from_root)
		return lookup->flags & WALK_BENEATH ? SHIM_PASS : start_at_root(lookup);
	if (*lookup->rest == '\0' && (lookup->flags & WALK_OPEN))
		rc = walk_fd_follow(lookup, dirfd);
	else
		rc = walk_fd_jump(lookup, dirfd, false);
	lookup->anchor = lookup->length;
	return rc == LOOKUP_STOP && !lookup->dataset ? SHIM_PASS : rc;
}

static enum lookup_kind classify_unindexed(struct lookup *lookup)
{
	if ((lookup->flags & WALK_DESCRIBE) && !lookup->dataset && lookup_find_ancestor(lookup))
		return LOOKUP_ENTRY;
	return is_above(lookup, CATALOG_HAS_MAPPED) ? LOOKUP_ANCESTOR : LOOKUP_REAL;
}

/* A write goes to the source anyway, and so does the open of a live directory; see open.c. */
static bool is_checked_here(const struct lookup *lookup)
{
	if (lookup->flags & WALK_OPEN)
		return !(lookup->flags & WALK_CHANGE) && !S_ISDIR(lookup->entry.mode) &&
		       lookup_needs_check(lookup);
	return !(lookup->flags & WALK_WRITE) && lookup_needs_check(lookup);
}

static enum lookup_kind classify(struct lookup *lookup)
{
	if (!lookup->complete)
		return LOOKUP_REAL;
	if (!lookup->indexed)
		return classify_unindexed(lookup);
	if (dirty_sequence(lookup->dataset) != 0 &&
	    dirty_is_marked(lookup->dataset, cs_dirty_set_inode_key(lookup->entry.ino)))
		return LOOKUP_REAL;
	return is_checked_here(lookup) && !lookup_check(lookup) ? LOOKUP_REAL : LOOKUP_ENTRY;
}

/* Gives the kernel all that it needs to arrive at the same place, or at the same error. */
static int append_rest(struct lookup *lookup)
{
	const char *rest = lookup->rest;
	const size_t left = strlen(rest);
	char *end = lookup->path + lookup->length;

	if (lookup->length + left + sizeof("//.") > sizeof(lookup->path))
		return -ENAMETOOLONG;
	if (*rest != '/' && (*rest || lookup->length == 0))
		*end++ = '/';
	/* The whole is longer than what the caller gave, and may be more than the kernel takes. */
	for (; *rest; rest++)
		if (lookup->length + left < PATH_MAX || strncmp(rest, "/./", 3) != 0)
			*end++ = *rest;
		else
			rest++;
	*end = '\0';
	if (lookup->complete && lookup->ends_in_dots)
		stpcpy(end, "/.");
	return 0;
}

static int finish(struct lookup *lookup, enum lookup_step move)
{
	lookup->complete = move == LOOKUP_DONE;
	lookup->wants_dir = lookup->complete && (*lookup->rest == '/' || lookup->ends_in_dots);
	lookup->indexed &= lookup->complete;
	if (lookup->kind == LOOKUP_REAL)
		lookup->kind = classify(lookup);
	if (lookup->kind == LOOKUP_REAL || lookup->length == 0)
		return append_rest(lookup);
	if (lookup->kind != LOOKUP_ENTRY || !lookup->wants_dir)
		return 0;
	if (lookup->flags & WALK_WRITE)
		return append_rest(lookup);
	return S_ISDIR(lookup->entry.mode) ? 0 : -ENOTDIR;
}

static int resolve(struct lookup **out, int dirfd, const char *path, unsigned flags)
{
	struct lookup *lookup = *out = lookup_create(path, flags);
	int rc;

	if (!lookup)
		return -ENOMEM;
	if (!lookup->catalog || (*path == '\0' && !(flags & WALK_EMPTY)) ||
	    (strnlen(path, PATH_MAX) == PATH_MAX && !(flags & WALK_LONG)))
		return SHIM_PASS;
	if (*path == '\0')
		lookup->flags |= WALK_UNCHECKED;
	for (rc = start(lookup, dirfd); rc == LOOKUP_CONTINUE;)
		rc = step(lookup);
	if (rc >= 0)
		rc = finish(lookup, rc);
	/* Where nothing of ours was involved, the kernel's error is the one to have. */
	return rc < 0 && !lookup->touched && !lookup->path_is_rewritten ? SHIM_PASS : rc;
}

static bool ends_at_bulk(const struct lookup *lookup)
{
	return lookup->kind == LOOKUP_ENTRY && lookup->dataset && !(lookup->flags & WALK_WRITE) &&
	       !lookup_needs_check(lookup);
}

int walk_path(struct lookup **out, int dirfd, const char *path, unsigned flags)
{
	const int rc = resolve(out, dirfd, path, flags);

	if (!*out)
		return -ENOMEM;
	if (!(*out)->via_live_link || (rc == 0 && ends_at_bulk(*out)))
		return rc;
	lookup_release(*out);
	return resolve(out, dirfd, path, flags | WALK_CHECK_LINKS);
}
