#include "shim/path/write.h"

#include "shim/path/marks.h"
#include "shim/path/passthrough.h"

/* "." and ".." cannot be removed anywhere: not by unlink, rmdir or rename. */
static int refuse_dots(const struct place *place, unsigned flags)
{
	if (flags & ROUTE_CONTENT)
		return -EISDIR;
	if (flags & ROUTE_DIRECTORY)
		return place->rest[1] == '.' ? -ENOTEMPTY : -EINVAL;
	return -EBUSY;
}

/* The errors come in the kernel's order. */
static int refuse(const struct place *place, unsigned flags)
{
	const mode_t mode = place->entry.mode;
	const bool opens_to_create = (flags & WALK_OPEN) && (flags & ROUTE_CREATE);

	if (opens_to_create && place->wants_dir && !place->ends_in_dots)
		return -EISDIR;
	if (flags & ROUTE_REMOVE)
		return place->ends_in_dots ? refuse_dots(place, flags) : -EROFS;
	if (place->kind == PLACE_ABSENT && place->wants_dir && !(flags & ROUTE_DIRECTORY))
		return -ENOENT;
	if (place->kind == PLACE_ABSENT)
		return flags & ROUTE_CREATE ? -EROFS : -ENOENT;
	if (flags & ROUTE_EXCLUSIVE)
		return -EEXIST;
	if ((place->wants_dir || (flags & ROUTE_DIRECTORY)) && !S_ISDIR(mode))
		return -ENOTDIR;
	if ((flags & ROUTE_CONTENT) && !S_ISREG(mode))
		return S_ISDIR(mode) ? -EISDIR : -ELOOP;
	/* That tells a program to copy instead. */
	return flags & ROUTE_LINK ? -EXDEV : -EROFS;
}

static int make_real(struct place *place, size_t length)
{
	const char kept = place->path[length];
	struct stat st;
	int rc = 0;

	place->path[length] = '\0';
	if (length > 0 && sys_stat(AT_FDCWD, place->path, &st, 0) == -ENOENT)
		rc = sys_make_dirs(place->path, 0, 0777);
	place->path[length] = kept;
	return rc;
}

static int prepare_outside(struct route *route)
{
	struct place *place = route->place;
	const size_t parent = place_parent_length(place);
	int rc;

	if (!place->complete)
		return 0;
	rc = marks_set_outside(route);
	if (rc < 0)
		return rc;
	if (place->kind == PLACE_ANCESTOR) {
		rc = make_real(place, place->length);
		return rc < 0 && (route->flags & ROUTE_EXCLUSIVE) ? -EEXIST : rc;
	}
	if ((route->flags & ROUTE_CREATE) &&
	    view_has_below(place->view, place->path, parent, VIEW_HAS_MAPPED))
		return make_real(place, parent);
	return 0;
}

int write_prepare(struct route *route)
{
	struct place *place = route->place;
	const unsigned flags = route->flags;

	if (flags & WALK_NAME)
		screen_forget();
	/* O_RDONLY | O_CREAT */
	if (place->kind == PLACE_ENTRY && S_ISREG(place->entry.mode) && !place->wants_dir &&
	    (flags & (ROUTE_WRITES | ROUTE_EXCLUSIVE)) == ROUTE_CREATE)
		return SHIM_PASS;
	if (!place->mount)
		return prepare_outside(route);
	return place->mount->in_place ? marks_set_in_place(route) : refuse(place, flags);
}
