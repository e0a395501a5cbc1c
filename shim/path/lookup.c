#include "shim/path/lookup.h"

#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#include "cachestore/host/read/ancestors.h"
#include "shim/dataset/dirty.h"
#include "shim/dataset/identity.h"
#include "shim/dataset/live.h"
#include "shim/dataset/rights.h"
#include "shim/dataset/source_dir.h"
#include "shim/dataset/warn.h"
#include "shim/path/passthrough.h"

struct lookup *lookup_create(const char *path, unsigned flags)
{
	struct lookup *lookup = slab_get(SLAB_PLACE, sizeof(*lookup));

	if (!lookup)
		return NULL;
	memset(lookup, 0, offsetof(struct lookup, path) + 1);
	lookup->view_ref = view_get();
	lookup->view = lookup->view_ref ? lookup->view_ref->view : NULL;
	lookup->flags = flags;
	lookup->rest = path;
	return lookup;
}

void lookup_release(struct lookup *lookup)
{
	if (lookup)
		view_put(lookup->view_ref);
	slab_put(SLAB_PLACE, lookup);
}

size_t lookup_parent_length(const struct lookup *lookup)
{
	const char *slash = memrchr(lookup->path, '/', lookup->length);

	return slash ? slash - lookup->path : 0;
}

/* Without an index, a mapped dataset's source answers, if it is there. */
static int divert_to_source(struct lookup *lookup, int rc)
{
	const struct mount *mount = lookup->mount;
	size_t below = lookup->length - mount->prefix_length;

	if (mount_error_is_shortage(rc))
		return rc;
	if (lookup->flags & WALK_WRITE)
		return -EROFS;
	rc = mount_forbids_source(mount);
	if (rc < 0)
		return rc;
	if (mount->unpacked || !mount_has_source(mount))
		return -EIO;
	if (strlen(mount->source) + below >= sizeof(lookup->path))
		return -ENAMETOOLONG;
	memmove(lookup->path + strlen(mount->source), lookup->path + mount->prefix_length, below);
	memcpy(lookup->path, mount->source, strlen(mount->source));
	lookup_truncate(lookup, strlen(mount->source) + below);
	lookup->anchor = MAX(lookup->anchor, mount->prefix_length) - mount->prefix_length +
			 strlen(mount->source);
	lookup->indexed = false;
	lookup->diverted = true;
	passthrough_distrust_descriptors();
	return LOOKUP_STOP;
}

/* In place, the source has the same path. */
static int do_without_index(struct lookup *lookup, int rc)
{
	if (!lookup->mount->in_place)
		return divert_to_source(lookup, rc);
	return lookup->flags & WALK_WRITE ? LOOKUP_GO_ON : mount_forbids_source(lookup->mount);
}

int lookup_enter(struct lookup *lookup, struct mount *mount)
{
	int rc = mount_load(mount);

	if (rc == 0)
		overmount_check(mount);
	lookup->mount = mount;
	lookup->touched = true;
	lookup->detoured |= !mount->in_place;
	lookup->frontier = (struct frontier){ CS_ROOT_ID, 0, 0, mount->prefix_length };
	lookup->indexed = rc == 0 && !mount_is_marked(mount, CS_ROOT_ID);
	if (rc == 0)
		lookup->entry = mount->index.root;
	return rc < 0 ? do_without_index(lookup, rc) : LOOKUP_GO_ON;
}

static bool may_search(const struct mount *mount, const struct cs_entry *dir)
{
	return rights_permit(mount, dir, X_OK, true);
}

bool lookup_may_search(const struct lookup *lookup)
{
	return may_search(lookup->mount, &lookup->entry);
}

bool lookup_find_plain(const struct version *dir, const char *name, struct cs_entry *out)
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
static bool is_closed(const struct lookup *lookup, unsigned dir_flags, uint64_t dir_ino)
{
	const struct mount *mount = lookup->mount;

	if ((dir_flags & CS_ENTRY_PARTIAL) || (lookup->flags & WALK_WRITE))
		return false;
	return mount->pin ||
	       (mount->immutable && !mount_is_marked(mount, cs_dirty_set_inode_key(dir_ino)));
}

int lookup_child(struct lookup *lookup, size_t length, size_t end)
{
	const char *name = lookup->path + end - length;
	const uint64_t dir = lookup->entry.id, dir_ino = lookup->entry.ino;
	const unsigned dir_flags = lookup->entry.flags;
	struct mount *mount = lookup->mount;
	int rc = -EACCES;

	if (lookup_may_search(lookup))
		rc = cs_index_find(&mount->index, dir, name, length, &lookup->entry);
	if (rc == 0 && (lookup->flags & WALK_OPEN) && S_ISREG(lookup->entry.mode))
		cs_slots_prefetch(&mount->slots, lookup->entry.id);
	if (rc == -EBADMSG) {
		mount_warn(mount, "the index", rc);
		if (!mount->in_place || mount_forbids_source(mount))
			return do_without_index(lookup, rc) ?: -EIO;
	}
	if (!mount->in_place)
		return rc;

	lookup->frontier = (struct frontier){ cs_child_id(dir, name, length), dir, dir_ino, end };
	if (mount_is_marked(mount, lookup->frontier.name_key)) {
		lookup->indexed = false;
	} else if (rc == -ENOENT) {
		if (is_closed(lookup, dir_flags, dir_ino))
			return rc;
		lookup->frontier.is_hidden =
			(dir_flags & (CS_ENTRY_BULK | CS_ENTRY_PARTIAL)) == CS_ENTRY_BULK;
		lookup->indexed = false;
	} else {
		lookup->indexed = rc == 0;
	}
	lookup->via_link |= lookup->indexed && (lookup->entry.flags & CS_ENTRY_FOLLOWED);
	return LOOKUP_GO_ON;
}

int lookup_locate(struct lookup *lookup)
{
	struct mount *mount = view_find_mount(lookup->view, lookup->path);
	size_t end;
	int rc;

	lookup->mount = NULL;
	lookup->indexed = false;
	if (!mount)
		return LOOKUP_GO_ON;
	rc = lookup_enter(lookup, mount);
	for (end = mount->prefix_length;
	     rc == LOOKUP_GO_ON && lookup->indexed && end < lookup->length;) {
		size_t length = strcspn(lookup->path + end + 1, "/");

		end += 1 + length;
		rc = S_ISDIR(lookup->entry.mode) ? lookup_child(lookup, length, end) : -ENOENT;
	}
	/* The kernel has the path, so in place it is the index that is behind. */
	if (rc == -ENOENT && mount->in_place) {
		lookup->indexed = false;
		rc = LOOKUP_GO_ON;
	}
	return rc;
}

/* Whether `entry` may have been replaced by a rename that the shim did not see. */
static bool lies_among_temporary_files(const struct lookup *lookup)
{
	const struct mount *mount = lookup->mount;

	return cs_dirty_set_any(&mount->written) && !mount->pin && !S_ISDIR(lookup->entry.mode) &&
	       mount_is_marked(mount, cs_dirty_set_temporary_key(lookup->frontier.parent_key));
}

bool lookup_needs_check(const struct lookup *lookup)
{
	if (lookup->flags & WALK_UNCHECKED)
		return false;
	return live_needs_check(lookup->mount, &lookup->entry, lookup->flags & WALK_OPEN) ||
	       lies_among_temporary_files(lookup);
}

bool lookup_check(struct lookup *lookup)
{
	if (live_check(lookup->mount, &lookup->entry, lookup->path, lookup->flags & WALK_OPEN))
		return true;
	/* A bulk file is checked only now and then, and its next stat must agree with this. */
	if (lookup->entry.flags & CS_ENTRY_BULK)
		mount_mark_changed(lookup->mount, lookup->frontier.name_key);
	lookup->indexed = false;
	return false;
}

bool lookup_find_ancestor(struct lookup *lookup)
{
	for (struct mount *mount = lookup->view->mounts; mount; mount = mount->next) {
		if (!mount->immutable || !mount_lies_below(mount, lookup->path, lookup->length) ||
		    !cs_ancestors_find(&mount->dataset.definition, lookup->length,
				       &lookup->entry) ||
		    mount_load(mount) < 0)
			continue;
		overmount_check(mount);
		lookup->entry.dev = identity_device(mount, &lookup->entry);
		lookup->touched = true;
		if (!mount_is_marked(mount, CS_ROOT_ID))
			return true;
	}
	return false;
}
