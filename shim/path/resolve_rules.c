#include "shim/path/resolve_rules.h"

#include "shim/base/sys.h"

#ifndef STATX_ATTR_MOUNT_ROOT
#define STATX_ATTR_MOUNT_ROOT 0x2000
#endif

static bool is_mount_root(struct place *place)
{
	const int flags = AT_SYMLINK_NOFOLLOW | AT_NO_AUTOMOUNT | AT_STATX_DONT_SYNC;
	const struct mount *mount = view_find_mount(place->view, place->path);
	const bool is_prefix = mount && place->length == mount->prefix_length;
	struct statx found = { 0 };

	if (mount && !mount->in_place) {
		place->touched = true;
		return is_prefix;
	}
	if (mount && !is_prefix && place->indexed && !mount->covers.has_mounts_below)
		return false;
	SYS(statx, AT_FDCWD, place->path, flags, 0, &found);
	return found.stx_attributes & STATX_ATTR_MOUNT_ROOT;
}

int rules_check_descent(struct place *place)
{
	return (place->flags & WALK_NO_XDEV) && is_mount_root(place) ? -EXDEV : 0;
}

int rules_check_ascent(struct place *place)
{
	if ((place->flags & WALK_BENEATH) && place->length == place->anchor)
		return -EXDEV;
	return place->length > 0 ? rules_check_descent(place) : 0;
}

static bool is_on_roots_mount(const struct place *place)
{
	const int flags = AT_SYMLINK_NOFOLLOW | AT_STATX_DONT_SYNC;
	struct statx here = { 0 }, root = { 0 };

	if (place->mount && !place->mount->in_place)
		return false;
	return SYS(statx, AT_FDCWD, place->path, flags, STATX_MNT_ID, &here) == 0 &&
	       SYS(statx, AT_FDCWD, "/", flags, STATX_MNT_ID, &root) == 0 &&
	       here.stx_mnt_id == root.stx_mnt_id && here.stx_dev_major == root.stx_dev_major &&
	       here.stx_dev_minor == root.stx_dev_minor;
}

int rules_check_link(const struct place *place, bool is_absolute)
{
	if (place->flags & WALK_NO_SYMLINKS)
		return -ELOOP;
	if (!is_absolute || (place->flags & WALK_IN_ROOT))
		return 0;
	if (place->flags & WALK_BENEATH)
		return -EXDEV;
	/* A walk that started at the root, and has crossed no mount, is still on the root's. */
	if (!(place->flags & WALK_NO_XDEV) || place->from_root)
		return 0;
	/* Any other learns of the root at its first "..". Until then, the kernel refuses the jump.
	 */
	return place->climbed && is_on_roots_mount(place) ? 0 : -EXDEV;
}
