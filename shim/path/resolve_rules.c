/*
 * Imitates the kernel's checks for openat2's RESOLVE_ flags. Most of the work is for
 * RESOLVE_NO_XDEV, which forbids crossing a mount point. A mapped dataset counts as a mount of its
 * own.
 */
#include "shim/path/resolve_rules.h"

#include "cachestore/host/base/sys.h"

#ifndef STATX_ATTR_MOUNT_ROOT
#define STATX_ATTR_MOUNT_ROOT 0x2000
#endif

/* Whether the lookup's path is the root of a mount. */
static bool is_mount_root(struct lookup *lookup)
{
	const int flags = AT_SYMLINK_NOFOLLOW | AT_NO_AUTOMOUNT | AT_STATX_DONT_SYNC;
	const struct dataset *dataset = catalog_find_dataset(lookup->catalog, lookup->path);
	const bool is_prefix = dataset && lookup->length == dataset->prefix_length;
	struct statx found = { 0 };

	if (dataset && !dataset->in_place) {
		lookup->met_dataset_or_proc = true;
		return is_prefix;
	}
	/* If nothing is mounted below the prefix, the source need not be asked. */
	if (dataset && !is_prefix && lookup->indexed && !dataset->overmounts.has_mounts_below)
		return false;
	SYS(statx, AT_FDCWD, lookup->path, flags, 0, &found);
	return found.stx_attributes & STATX_ATTR_MOUNT_ROOT;
}

int resolve_rules_check_descent(struct lookup *lookup)
{
	return (lookup->flags & WALK_NO_XDEV) && is_mount_root(lookup) ? -EXDEV : 0;
}

int resolve_rules_check_ascent(struct lookup *lookup)
{
	if ((lookup->flags & WALK_BENEATH) && lookup->length == lookup->anchor)
		return -EXDEV;
	/*
	 * Leaving the root of a mount crosses the same boundary as entering it. "/" has no parent.
	 */
	return lookup->length > 0 ? resolve_rules_check_descent(lookup) : 0;
}

/* Whether the lookup's path is on the same mount as the root directory. */
static bool is_on_roots_mount(const struct lookup *lookup)
{
	const int flags = AT_SYMLINK_NOFOLLOW | AT_STATX_DONT_SYNC;
	struct statx here = { 0 }, root = { 0 };

	if (lookup->dataset && !lookup->dataset->in_place)
		return false;
	return SYS(statx, AT_FDCWD, lookup->path, flags, STATX_MNT_ID, &here) == 0 &&
	       SYS(statx, AT_FDCWD, "/", flags, STATX_MNT_ID, &root) == 0 &&
	       here.stx_mnt_id == root.stx_mnt_id && here.stx_dev_major == root.stx_dev_major &&
	       here.stx_dev_minor == root.stx_dev_minor;
}

int resolve_rules_check_link(const struct lookup *lookup, bool is_absolute)
{
	if (lookup->flags & WALK_NO_SYMLINKS)
		return -ELOOP;
	if (!is_absolute || (lookup->flags & WALK_IN_ROOT))
		return 0;
	if (lookup->flags & WALK_BENEATH)
		return -EXDEV;
	/* A walk that started at the root, and has crossed no mount, is still on the root's. */
	if (!(lookup->flags & WALK_NO_XDEV) || lookup->from_root)
		return 0;
	/*
	 * In any other walk, the kernel does not look the root up until the first "..". Before that
	 * it refuses every absolute link, even on the root's own mount.
	 */
	return lookup->took_dot_dot && is_on_roots_mount(lookup) ? 0 : -EXDEV;
}
