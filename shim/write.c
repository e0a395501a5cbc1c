#include "shim/write.h"

#include <string.h>

#include "shim/backing.h"
#include "shim/identity.h"
#include "shim/screen.h"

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

static void take_hold(struct route *route, const struct mount *mount)
{
	if (route->hold || mount->state == 0 || !mount->written.writable)
		return;
	/* Without it, a listing that overlaps the write may miss it; the next one will not. */
	guard_enter();
	route->hold = hold_take(cs_written_lock(&mount->written));
	guard_leave();
}

/* Other names of a hard-linked file, and those who have it open, know it by its inode. */
static void mark_inode(struct mount *mount, uint64_t ino, unsigned flags)
{
	if (flags & ROUTE_REMOVE)
		mount_mark(mount, mount_unlinked_key(ino));
	mount_mark(mount, cs_written_inode_key(ino));
}

/* A write through a descriptor must reach the source, never our copy. */
static int check_descriptor(int fd)
{
	struct file *file = backing_get(fd);
	bool stranded = file_is_served(file);

	file_put(file);
	return stranded ? -ESTALE : 0;
}

static int stat_target(const struct route *route, struct stat *st)
{
	struct file *file = *route->given_path ? NULL : file_get(route->given_dirfd);
	bool by_name = *route->given_path || file_is_served(file);

	file_put(file);
	return by_name ? sys_stat(AT_FDCWD, route->place->path, st, AT_SYMLINK_NOFOLLOW)
		       : sys_fstat(route->given_dirfd, st);
}

static int prepare_in_place(struct route *route)
{
	const struct place *place = route->place;
	const struct frontier *frontier = &place->frontier;
	const unsigned flags = route->flags;
	struct stat st;
	bool exists;

	/* The kernel is about to fail on the way there. */
	if (!place->complete)
		return 0;
	exists = stat_target(route, &st) == 0;
	/* makedirs(exist_ok=True) is no reason to stop serving a directory. */
	if (exists && S_ISDIR(st.st_mode) && (flags & (ROUTE_EXCLUSIVE | ROUTE_CONTENT)))
		return 0;

	take_hold(route, place->mount);
	if (place->indexed)
		mark_inode(place->mount, place->entry.ino, flags);
	if (exists)
		mark_inode(place->mount, st.st_ino, flags);
	mount_mark(place->mount, frontier->name_key);
	if (frontier->length == place->length && frontier->name_key != CS_ROOT_ID &&
	    ((flags & ROUTE_REMOVE) || ((flags & ROUTE_CREATE) && !(exists && place->indexed))))
		mount_mark(place->mount, cs_written_inode_key(frontier->parent_ino));
	backing_follow_marks();
	return *route->given_path ? 0 : check_descriptor(route->given_dirfd);
}

/* Moving a directory moves the datasets below it. */
static void mark_datasets_below(struct route *route)
{
	const struct place *place = route->place;

	for (struct mount *mount = place->view->mounts; mount; mount = mount->next) {
		if (!mount->in_place || !mount_lies_below(mount, place->path, place->length))
			continue;
		mount_load(mount);
		take_hold(route, mount);
		mount_mark(mount, CS_ROOT_ID);
		backing_follow_marks();
	}
}

/* A file outside may have another name in a dataset. */
static void mark_hard_links(struct route *route)
{
	const struct place *place = route->place;
	struct stat st;

	if (!(view_poll() & VIEW_HAS_IN_PLACE) ||
	    sys_stat(AT_FDCWD, place->path, &st, AT_SYMLINK_NOFOLLOW) < 0 || !S_ISREG(st.st_mode) ||
	    st.st_nlink < 2)
		return;
	for (struct mount *mount = place->view->mounts; mount; mount = mount->next) {
		if (!mount->in_place || mount_load(mount) < 0)
			continue;
		cover_check(mount);
		if (identity_device(mount, &mount->index.root) != st.st_dev)
			continue;
		take_hold(route, mount);
		mark_inode(mount, st.st_ino, 0);
		backing_follow_marks();
	}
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
	if ((route->flags & ROUTE_REMOVE) && place->length > 0)
		mark_datasets_below(route);
	if (route->flags & ROUTE_CHANGE)
		mark_hard_links(route);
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
	return place->mount->in_place ? prepare_in_place(route) : refuse(place, flags);
}
