#include "shim/path/lookup.h"

#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#include "cachestore/host/read/ancestors.h"
#include "shim/dataset/identity.h"
#include "shim/dataset/live.h"
#include "shim/dataset/rights.h"
#include "shim/path/passthrough.h"

struct place *place_create(const char *path, unsigned flags)
{
	struct place *place = pool_get(POOL_PLACE, sizeof(*place));

	if (!place)
		return NULL;
	memset(place, 0, offsetof(struct place, path) + 1);
	place->view_hold = view_get();
	place->view = place->view_hold ? place->view_hold->view : NULL;
	place->flags = flags;
	place->rest = path;
	return place;
}

void place_release(struct place *place)
{
	if (place)
		view_put(place->view_hold);
	pool_put(POOL_PLACE, place);
}

size_t place_parent_length(const struct place *place)
{
	const char *slash = memrchr(place->path, '/', place->length);

	return slash ? slash - place->path : 0;
}

/* Without an index, a mapped dataset's source answers, if it is there. */
static int divert_to_source(struct place *place, int rc)
{
	const struct mount *mount = place->mount;
	size_t below = place->length - mount->prefix_length;

	if (mount_error_is_shortage(rc))
		return rc;
	if (place->flags & WALK_WRITE)
		return -EROFS;
	rc = mount_forbids_source(mount);
	if (rc < 0)
		return rc;
	if (mount->unpacked || !mount_has_source(mount))
		return -EIO;
	if (strlen(mount->source) + below >= sizeof(place->path))
		return -ENAMETOOLONG;
	memmove(place->path + strlen(mount->source), place->path + mount->prefix_length, below);
	memcpy(place->path, mount->source, strlen(mount->source));
	place_truncate(place, strlen(mount->source) + below);
	place->anchor = MAX(place->anchor, mount->prefix_length) - mount->prefix_length +
			strlen(mount->source);
	place->indexed = false;
	place->diverted = true;
	screen_distrust_descriptors();
	return PLACE_STOP;
}

/* In place, the source has the same path. */
static int do_without_index(struct place *place, int rc)
{
	if (!place->mount->in_place)
		return divert_to_source(place, rc);
	return place->flags & WALK_WRITE ? PLACE_GO_ON : mount_forbids_source(place->mount);
}

int place_enter(struct place *place, struct mount *mount)
{
	int rc = mount_load(mount);

	if (rc == 0)
		cover_check(mount);
	place->mount = mount;
	place->touched = true;
	place->detoured |= !mount->in_place;
	place->frontier = (struct frontier){ CS_ROOT_ID, 0, 0, mount->prefix_length };
	place->indexed = rc == 0 && !mount_is_marked(mount, CS_ROOT_ID);
	if (rc == 0)
		place->entry = mount->index.root;
	return rc < 0 ? do_without_index(place, rc) : PLACE_GO_ON;
}

static bool may_search(const struct mount *mount, const struct cs_entry *dir)
{
	return rights_permit(mount, dir, X_OK, true);
}

bool place_may_search(const struct place *place)
{
	return may_search(place->mount, &place->entry);
}

bool place_find_plain(const struct version *dir, const char *name, struct cs_entry *out)
{
	const struct mount *mount = dir->mount;
	const char *end = strchrnul(name, '/');

	/* The view comes last: a fill drops marks once it has published. */
	return *end == '\0' && S_ISDIR(dir->entry.mode) && may_search(mount, &dir->entry) &&
	       cs_index_find(&mount->index, dir->entry.id, name, end - name, out) == 0 &&
	       !S_ISLNK(out->mode) && !(out->flags & CS_ENTRY_FOLLOWED) &&
	       !live_needs_check(mount, out, false) && mount_mark_sequence(mount) == 0 &&
	       !view_is_outdated(dir->view);
}

/* Whether the index alone may say that a directory has no such name. */
static bool is_closed(const struct place *place, unsigned dir_flags, uint64_t dir_ino)
{
	const struct mount *mount = place->mount;

	if ((dir_flags & CS_ENTRY_PARTIAL) || (place->flags & WALK_WRITE))
		return false;
	return mount->pin ||
	       (mount->immutable && !mount_is_marked(mount, cs_written_inode_key(dir_ino)));
}

int place_look_up(struct place *place, size_t length, size_t end)
{
	const char *name = place->path + end - length;
	const uint64_t dir = place->entry.id, dir_ino = place->entry.ino;
	const unsigned dir_flags = place->entry.flags;
	struct mount *mount = place->mount;
	int rc = -EACCES;

	if (place_may_search(place))
		rc = cs_index_find(&mount->index, dir, name, length, &place->entry);
	if (rc == 0 && (place->flags & WALK_OPEN) && S_ISREG(place->entry.mode))
		cs_slots_prefetch(&mount->slots, place->entry.id);
	if (rc == -EBADMSG) {
		mount_warn(mount, "the index", rc);
		if (!mount->in_place || mount_forbids_source(mount))
			return do_without_index(place, rc) ?: -EIO;
	}
	if (!mount->in_place)
		return rc;

	place->frontier = (struct frontier){ cs_child_id(dir, name, length), dir, dir_ino, end };
	if (mount_is_marked(mount, place->frontier.name_key)) {
		place->indexed = false;
	} else if (rc == -ENOENT) {
		if (is_closed(place, dir_flags, dir_ino))
			return rc;
		place->frontier.is_hidden =
			(dir_flags & (CS_ENTRY_BULK | CS_ENTRY_PARTIAL)) == CS_ENTRY_BULK;
		place->indexed = false;
	} else {
		place->indexed = rc == 0;
	}
	place->via_link |= place->indexed && (place->entry.flags & CS_ENTRY_FOLLOWED);
	return PLACE_GO_ON;
}

int place_locate(struct place *place)
{
	struct mount *mount = view_find_mount(place->view, place->path);
	size_t end;
	int rc;

	place->mount = NULL;
	place->indexed = false;
	if (!mount)
		return PLACE_GO_ON;
	rc = place_enter(place, mount);
	for (end = mount->prefix_length;
	     rc == PLACE_GO_ON && place->indexed && end < place->length;) {
		size_t length = strcspn(place->path + end + 1, "/");

		end += 1 + length;
		rc = S_ISDIR(place->entry.mode) ? place_look_up(place, length, end) : -ENOENT;
	}
	/* The kernel has the path, so in place it is the index that is behind. */
	if (rc == -ENOENT && mount->in_place) {
		place->indexed = false;
		rc = PLACE_GO_ON;
	}
	return rc;
}

/* Whether `entry` may have been replaced by a rename that the shim did not see. */
static bool lies_among_temporary_files(const struct place *place)
{
	const struct mount *mount = place->mount;

	return cs_written_any(&mount->written) && !mount->pin && !S_ISDIR(place->entry.mode) &&
	       mount_is_marked(mount, cs_written_temporary_key(place->frontier.parent_key));
}

bool place_needs_check(const struct place *place)
{
	if (place->flags & WALK_UNCHECKED)
		return false;
	return live_needs_check(place->mount, &place->entry, place->flags & WALK_OPEN) ||
	       lies_among_temporary_files(place);
}

bool place_check(struct place *place)
{
	if (live_check(place->mount, &place->entry, place->path, place->flags & WALK_OPEN))
		return true;
	/* A bulk file is checked only now and then, and its next stat must agree with this. */
	if (place->entry.flags & CS_ENTRY_BULK)
		mount_mark_changed(place->mount, place->frontier.name_key);
	place->indexed = false;
	return false;
}

bool place_find_ancestor(struct place *place)
{
	for (struct mount *mount = place->view->mounts; mount; mount = mount->next) {
		if (!mount->immutable || !mount_lies_below(mount, place->path, place->length) ||
		    !cs_ancestors_find(&mount->dataset.definition, place->length, &place->entry) ||
		    mount_load(mount) < 0)
			continue;
		cover_check(mount);
		place->entry.dev = identity_device(mount, &place->entry);
		place->touched = true;
		if (!mount_is_marked(mount, CS_ROOT_ID))
			return true;
	}
	return false;
}
