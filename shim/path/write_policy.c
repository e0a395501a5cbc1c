#include "shim/path/write_policy.h"

#include "shim/path/dirty_marks.h"
#include "shim/path/passthrough.h"

/* "." and ".." cannot be removed anywhere: not by unlink, rmdir or rename. */
static int remove_dots_error(const struct lookup *lookup, unsigned flags)
{
	if (flags & ROUTE_CONTENT)
		return -EISDIR;
	if (flags & ROUTE_DIRECTORY)
		return lookup->rest[1] == '.' ? -ENOTEMPTY : -EINVAL;
	return -EBUSY;
}

/* The errors come in the kernel's order. */
static int read_only_error(const struct lookup *lookup, unsigned flags)
{
	const mode_t mode = lookup->entry.mode;
	const bool opens_to_create = (flags & WALK_OPEN) && (flags & ROUTE_CREATE);

	if (opens_to_create && lookup->wants_dir && !lookup->ends_in_dots)
		return -EISDIR;
	if (flags & ROUTE_REMOVE)
		return lookup->ends_in_dots ? remove_dots_error(lookup, flags) : -EROFS;
	if (lookup->kind == LOOKUP_ABSENT && lookup->wants_dir && !(flags & ROUTE_DIRECTORY))
		return -ENOENT;
	if (lookup->kind == LOOKUP_ABSENT)
		return flags & ROUTE_CREATE ? -EROFS : -ENOENT;
	if (flags & ROUTE_EXCLUSIVE)
		return -EEXIST;
	if ((lookup->wants_dir || (flags & ROUTE_DIRECTORY)) && !S_ISDIR(mode))
		return -ENOTDIR;
	if ((flags & ROUTE_CONTENT) && !S_ISREG(mode))
		return S_ISDIR(mode) ? -EISDIR : -ELOOP;
	/* That tells a program to copy instead. */
	return flags & ROUTE_LINK ? -EXDEV : -EROFS;
}

static int create_ancestor(struct lookup *lookup, size_t length)
{
	const char kept = lookup->path[length];
	struct stat st;
	int rc = 0;

	lookup->path[length] = '\0';
	if (length > 0 && sys_stat(AT_FDCWD, lookup->path, &st, 0) == -ENOENT)
		rc = sys_make_dirs(lookup->path, 0, 0777);
	lookup->path[length] = kept;
	return rc;
}

static int prepare_outside(struct route *route)
{
	struct lookup *lookup = route->lookup;
	const size_t parent = lookup_parent_length(lookup);
	int rc;

	if (!lookup->complete)
		return 0;
	rc = dirty_marks_set_outside(route);
	if (rc < 0)
		return rc;
	if (lookup->kind == LOOKUP_ANCESTOR) {
		rc = create_ancestor(lookup, lookup->length);
		return rc < 0 && (route->flags & ROUTE_EXCLUSIVE) ? -EEXIST : rc;
	}
	if ((route->flags & ROUTE_CREATE) &&
	    catalog_has_below(lookup->catalog, lookup->path, parent, CATALOG_HAS_MAPPED))
		return create_ancestor(lookup, parent);
	return 0;
}

int write_policy_apply(struct route *route)
{
	struct lookup *lookup = route->lookup;
	const unsigned flags = route->flags;

	if (flags & WALK_NAME)
		passthrough_forget();
	/* O_RDONLY | O_CREAT */
	if (lookup->kind == LOOKUP_ENTRY && S_ISREG(lookup->entry.mode) && !lookup->wants_dir &&
	    (flags & (ROUTE_WRITES | ROUTE_EXCLUSIVE)) == ROUTE_CREATE)
		return SHIM_PASS;
	if (!lookup->dataset)
		return prepare_outside(route);
	return lookup->dataset->in_place ? dirty_marks_set_in_place(route)
					 : read_only_error(lookup, flags);
}
