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
	struct lookup *lookup = slab_get(SLAB_LOOKUP, sizeof(*lookup));

	if (!lookup)
		return NULL;
	memset(lookup, 0, offsetof(struct lookup, path) + 1);
	lookup->catalog_ref = catalog_get();
	lookup->catalog = lookup->catalog_ref ? lookup->catalog_ref->catalog : NULL;
	lookup->flags = flags;
	lookup->rest = path;
	return lookup;
}

void lookup_release(struct lookup *lookup)
{
	if (lookup)
		catalog_put(lookup->catalog_ref);
	slab_put(SLAB_LOOKUP, lookup);
}

size_t lookup_parent_length(const struct lookup *lookup)
{
	const char *slash = memrchr(lookup->path, '/', lookup->length);

	return slash ? slash - lookup->path : 0;
}

/* Without an index, a mapped dataset's source answers, if it is there. */
static int divert_to_source(struct lookup *lookup, int rc)
{
	const struct dataset *dataset = lookup->dataset;
	size_t below = lookup->length - dataset->prefix_length;

	if (dataset_error_is_shortage(rc))
		return rc;
	if (lookup->flags & WALK_WRITE)
		return -EROFS;
	rc = dataset_forbids_source(dataset);
	if (rc < 0)
		return rc;
	if (dataset->unpacked || !source_dir_exists(dataset))
		return -EIO;
	if (strlen(dataset->source) + below >= sizeof(lookup->path))
		return -ENAMETOOLONG;
	memmove(lookup->path + strlen(dataset->source), lookup->path + dataset->prefix_length,
		below);
	memcpy(lookup->path, dataset->source, strlen(dataset->source));
	lookup_truncate(lookup, strlen(dataset->source) + below);
	lookup->anchor = MAX(lookup->anchor, dataset->prefix_length) - dataset->prefix_length +
			 strlen(dataset->source);
	lookup->indexed = false;
	lookup->in_mapped_source = true;
	passthrough_distrust_descriptors();
	return LOOKUP_STOP;
}

/* In place, the source has the same path. */
static int do_without_index(struct lookup *lookup, int rc)
{
	if (!lookup->dataset->in_place)
		return divert_to_source(lookup, rc);
	return lookup->flags & WALK_WRITE ? LOOKUP_CONTINUE
					  : dataset_forbids_source(lookup->dataset);
}

int lookup_enter(struct lookup *lookup, struct dataset *dataset)
{
	int rc = dataset_load(dataset);

	if (rc == 0)
		overmount_check(dataset);
	lookup->dataset = dataset;
	lookup->touched = true;
	lookup->path_is_rewritten |= !dataset->in_place;
	lookup->last_probe = (struct index_probe){ CS_ROOT_ID, 0, 0, dataset->prefix_length };
	lookup->indexed = rc == 0 && !dirty_is_marked(dataset, CS_ROOT_ID);
	if (rc == 0)
		lookup->entry = dataset->index.root;
	return rc < 0 ? do_without_index(lookup, rc) : LOOKUP_CONTINUE;
}

static bool may_search(const struct dataset *dataset, const struct cs_entry *dir)
{
	return rights_permit(dataset, dir, X_OK, true);
}

bool lookup_may_search(const struct lookup *lookup)
{
	return may_search(lookup->dataset, &lookup->entry);
}

bool lookup_find_plain(const struct version *dir, const char *name, struct cs_entry *out)
{
	const struct dataset *dataset = dir->dataset;
	const char *end = strchrnul(name, '/');

	/* The catalog comes last: a fill drops marks once it has published. */
	return *end == '\0' && S_ISDIR(dir->entry.mode) && may_search(dataset, &dir->entry) &&
	       cs_index_find(&dataset->index, dir->entry.id, name, end - name, out) == 0 &&
	       !S_ISLNK(out->mode) && !(out->flags & CS_ENTRY_FOLLOWED) &&
	       !live_needs_check(dataset, out, false) && dirty_sequence(dataset) == 0 &&
	       !catalog_is_outdated(dir->catalog);
}

/* Whether the index alone may say that a directory has no such name. */
static bool index_is_complete(const struct lookup *lookup, unsigned dir_flags, uint64_t dir_ino)
{
	const struct dataset *dataset = lookup->dataset;

	if ((dir_flags & CS_ENTRY_PARTIAL) || (lookup->flags & WALK_WRITE))
		return false;
	return dataset->pin ||
	       (dataset->immutable && !dirty_is_marked(dataset, cs_dirty_set_inode_key(dir_ino)));
}

int lookup_child(struct lookup *lookup, size_t length, size_t end)
{
	const char *name = lookup->path + end - length;
	const uint64_t dir = lookup->entry.id, dir_ino = lookup->entry.ino;
	const unsigned dir_flags = lookup->entry.flags;
	struct dataset *dataset = lookup->dataset;
	int rc = -EACCES;

	if (lookup_may_search(lookup))
		rc = cs_index_find(&dataset->index, dir, name, length, &lookup->entry);
	if (rc == 0 && (lookup->flags & WALK_OPEN) && S_ISREG(lookup->entry.mode))
		cs_slots_prefetch(&dataset->slots, lookup->entry.id);
	if (rc == -EBADMSG) {
		warn_unreadable(dataset, "the index", rc);
		if (!dataset->in_place || dataset_forbids_source(dataset))
			return do_without_index(lookup, rc) ?: -EIO;
	}
	if (!dataset->in_place)
		return rc;

	lookup->last_probe =
		(struct index_probe){ cs_child_id(dir, name, length), dir, dir_ino, end };
	if (dirty_is_marked(dataset, lookup->last_probe.name_key)) {
		lookup->indexed = false;
	} else if (rc == -ENOENT) {
		if (index_is_complete(lookup, dir_flags, dir_ino))
			return rc;
		lookup->last_probe.is_hidden =
			(dir_flags & (CS_ENTRY_BULK | CS_ENTRY_PARTIAL)) == CS_ENTRY_BULK;
		lookup->indexed = false;
	} else {
		lookup->indexed = rc == 0;
	}
	lookup->via_link |= lookup->indexed && (lookup->entry.flags & CS_ENTRY_FOLLOWED);
	return LOOKUP_CONTINUE;
}

int lookup_locate(struct lookup *lookup)
{
	struct dataset *dataset = catalog_find_dataset(lookup->catalog, lookup->path);
	size_t end;
	int rc;

	lookup->dataset = NULL;
	lookup->indexed = false;
	if (!dataset)
		return LOOKUP_CONTINUE;
	rc = lookup_enter(lookup, dataset);
	for (end = dataset->prefix_length;
	     rc == LOOKUP_CONTINUE && lookup->indexed && end < lookup->length;) {
		size_t length = strcspn(lookup->path + end + 1, "/");

		end += 1 + length;
		rc = S_ISDIR(lookup->entry.mode) ? lookup_child(lookup, length, end) : -ENOENT;
	}
	/* The kernel has the path, so in place it is the index that is behind. */
	if (rc == -ENOENT && dataset->in_place) {
		lookup->indexed = false;
		rc = LOOKUP_CONTINUE;
	}
	return rc;
}

int lookup_jump(struct lookup *lookup, const char *canonical)
{
	size_t length = strlen(canonical);

	memcpy(lookup->path, canonical, length + 1);
	lookup_truncate(lookup, length == 1 ? 0 : length);
	return lookup_locate(lookup);
}

/* Whether `entry` may have been replaced by a rename that the shim did not see. */
static bool lies_among_temporary_files(const struct lookup *lookup)
{
	const struct dataset *dataset = lookup->dataset;

	return cs_dirty_set_any(&dataset->dirty) && !dataset->pin && !S_ISDIR(lookup->entry.mode) &&
	       dirty_is_marked(dataset, cs_dirty_set_temporary_key(lookup->last_probe.parent_key));
}

bool lookup_needs_check(const struct lookup *lookup)
{
	if (lookup->flags & WALK_UNCHECKED)
		return false;
	return live_needs_check(lookup->dataset, &lookup->entry, lookup->flags & WALK_OPEN) ||
	       lies_among_temporary_files(lookup);
}

bool lookup_check(struct lookup *lookup)
{
	if (live_check(lookup->dataset, &lookup->entry, lookup->path, lookup->flags & WALK_OPEN))
		return true;
	/* A bulk file is checked only now and then, and its next stat must agree with this. */
	if (lookup->entry.flags & CS_ENTRY_BULK)
		dirty_mark_changed(lookup->dataset, lookup->last_probe.name_key);
	lookup->indexed = false;
	return false;
}

bool lookup_find_ancestor(struct lookup *lookup)
{
	for (struct dataset *dataset = lookup->catalog->datasets; dataset;
	     dataset = dataset->next) {
		if (!dataset->immutable ||
		    !dataset_lies_below(dataset, lookup->path, lookup->length) ||
		    !cs_ancestors_find(&dataset->stored.definition, lookup->length,
				       &lookup->entry) ||
		    dataset_load(dataset) < 0)
			continue;
		overmount_check(dataset);
		lookup->entry.dev = identity_device(dataset, &lookup->entry);
		lookup->touched = true;
		if (!dirty_is_marked(dataset, CS_ROOT_ID))
			return true;
	}
	return false;
}
