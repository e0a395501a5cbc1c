/*
 * Collects the names of a listing. Each name becomes the key and the record that the index will
 * have for it, and goes into an external sort. A directory's id is a hash of its path, so a name's
 * key can be made before its directory has been added. A name that the published index has with the
 * same record is only noted, by unchanged.c.
 *
 * The sorted listing is then read through merge.c: by compare.c to find the changes, and by
 * publish.c to write the index.
 */
#include "cachestore/indexer/listing.h"

#include <errno.h>
#include <stdlib.h>

#include "cachestore/host/base/format.h"
#include "cachestore/host/base/hash.h"
#include "cachestore/indexer/annotator.h"
#include "cachestore/indexer/compare.h"
#include "cachestore/indexer/publish.h"

#define RECENT_PARENTS 65536
#define RECENT_PARENT_SEED 1

struct cs_listing {
	const struct cs_dataset *dataset;
	struct cs_sorter *sorter;
	struct cs_unchanged *unchanged; /* NULL if every name goes to the sorter */
	uint64_t bytes;			/* the total size of the keys and values in the sorter */
	struct cs_annotator annotator;	/* in use only if its `kinds` is set */

	/*
	 * The hashes of paths that cs_listing_add_parents() has added, so that it need not add them
	 * for every file. A path that is pushed out is just added again, and the merge drops the
	 * duplicate.
	 */
	uint64_t recent_parents[RECENT_PARENTS];
};

int cs_listing_open(struct cs_listing **out, const struct cs_dataset *dataset, size_t memory)
{
	struct cs_listing *listing = calloc(1, sizeof(*listing));
	char scratch[CS_PATH_MAX];
	int rc;

	if (!listing)
		return -ENOMEM;
	listing->dataset = dataset;
	cs_path(scratch, "%s/" CS_DIR_SCRATCH, dataset->dir);
	rc = cs_sorter_open(&listing->sorter, scratch, memory);
	if (rc < 0) {
		free(listing);
		return rc;
	}
	*out = listing;
	return 0;
}

void cs_listing_close(struct cs_listing *listing)
{
	if (!listing)
		return;
	cs_kinds_close(listing->annotator.kinds);
	cs_unchanged_close(listing->unchanged);
	cs_sorter_close(listing->sorter);
	free(listing);
}

void cs_listing_base_on(struct cs_listing *listing, const struct cs_index *old)
{
	if (old)
		listing->unchanged = cs_unchanged_open(old);
}

static int add_item(struct cs_listing *listing, struct cs_bytes key, const char *data,
		    size_t length)
{
	const struct cs_bytes value = { .data = data, .length = length };

	listing->bytes += key.length + value.length;
	return cs_sorter_add(listing->sorter, key, value);
}

static int add_record(struct cs_listing *listing, struct cs_bytes key, const struct cs_entry *entry)
{
	char record[CS_RECORD_MAX];
	const size_t length = cs_entry_encode(entry, record);

	return add_item(listing, key, record, length);
}

/* Returns whether a name is empty, "." or "..", which are the three prefixes of "..". */
static bool is_reserved_name(const char *name, size_t length)
{
	return length <= strlen("..") && strncmp(name, "..", length) == 0;
}

/* Checks a path, and makes its key in `buffer`. *dir_id is the id it would have as a directory. */
static int make_key(const char *path, char buffer[CS_KEY_MAX], struct cs_bytes *key,
		    uint64_t *dir_id)
{
	const char *name = path;

	*dir_id = CS_ROOT_ID;
	if (*path == '\0') {
		*key = cs_key_root(buffer);
		return 0;
	}
	for (;;) {
		const char *end = strchrnul(name, '/');
		const size_t length = end - name;
		const uint64_t parent_id = *dir_id;

		if (length > NAME_MAX || end - path >= PATH_MAX)
			return -ENAMETOOLONG;
		if (is_reserved_name(name, length))
			return -EINVAL;
		*dir_id = cs_child_id(parent_id, name, length);
		if (*end == '\0') {
			*key = cs_key_make(buffer, parent_id, name, length);
			return 0;
		}
		name = end + 1;
	}
}

int cs_listing_add(struct cs_listing *listing, const char *path, const struct cs_entry *entry)
{
	struct cs_entry listed = *entry;
	char buffer[CS_KEY_MAX];
	struct cs_bytes key;
	uint64_t dir_id;
	int rc = make_key(path, buffer, &key, &dir_id);

	if (rc < 0)
		return rc;
	if (entry->target_length >= PATH_MAX || entry->tag_length > CS_TAG_MAX)
		return -ENAMETOOLONG;

	/* A file's id is assigned on publication. Until then, a member keeps its number. */
	if (S_ISDIR(entry->mode))
		listed.id = dir_id;
	else if (!entry->shard)
		listed.id = 0;
	if (listing->unchanged && cs_unchanged_note(listing->unchanged, key, path, &listed))
		return 0;
	rc = add_record(listing, key, &listed);
	if (rc < 0 || !S_ISDIR(entry->mode))
		return rc;
	/* A directory has a record among its parent's names, and a header before its own names. */
	return add_item(listing, cs_key_make(buffer, dir_id, "", 0), path, strlen(path));
}

/* Remembers a parent's path. Returns false if it was already among the recent ones. */
static bool remember_parent(struct cs_listing *listing, const char *path, size_t length)
{
	const uint64_t hash = cs_hash(path, length, RECENT_PARENT_SEED);
	uint64_t *cell = &listing->recent_parents[hash % RECENT_PARENTS];

	if (*cell == hash)
		return false;
	*cell = hash;
	return true;
}

int cs_listing_add_parents(struct cs_listing *listing, const char *path, const struct cs_entry *dir)
{
	char parent[PATH_MAX];
	int rc = 0;

	if (strlen(path) >= PATH_MAX)
		return -ENAMETOOLONG;
	stpcpy(parent, path);
	while (rc == 0 && *parent != '\0') {
		const char *slash = strrchr(parent, '/');
		const size_t length = slash ? slash - parent : 0;

		parent[length] = '\0';
		/* If this directory has been added before, so have all those above it. */
		if (!remember_parent(listing, parent, length))
			break;
		rc = cs_listing_add(listing, parent, dir);
	}
	return rc;
}

int cs_listing_add_shard(struct cs_listing *listing, const struct cs_shard *shard)
{
	struct cs_entry entry = shard->file;
	char key[CS_KEY_MAX];

	/* A shard's record reuses fields that it has no other use for; see cs_shard_find(). */
	entry.id = shard->members;
	entry.shard = shard->filters;
	entry.target = shard->path;
	entry.target_length = strlen(shard->path);
	return add_record(listing, cs_key_shard(key, shard->id), &entry);
}

static struct cs_merge_input merge_input(struct cs_listing *listing, const struct cs_index *old)
{
	return (struct cs_merge_input){
		.listing = listing->sorter,
		.unchanged = listing->unchanged,
		.old = old,
		.annotator = listing->annotator.kinds ? &listing->annotator : NULL,
	};
}

int cs_listing_annotate(struct cs_listing *listing, struct cs_live_patterns *patterns,
			const struct cs_dirty_set *dirty, uint32_t ticket)
{
	const struct cs_merge_input input = merge_input(listing, NULL);

	listing->annotator.dirty = dirty;
	listing->annotator.ticket = ticket;
	return cs_kinds_open(&listing->annotator.kinds, &input, patterns);
}

int cs_listing_report_changes(struct cs_listing *listing, const struct cs_index *old,
			      struct cs_differences *differences)
{
	const struct cs_merge_input input = merge_input(listing, old);

	return cs_compare_report(&input, differences);
}

int cs_listing_compare(struct cs_listing *listing, const struct cs_index *old,
		       struct cs_clashes *clashes, struct cs_changes *out)
{
	struct cs_merge_input input = merge_input(listing, old);

	input.clashes = clashes;
	return cs_compare_count(&input, out);
}

int cs_listing_publish(struct cs_listing *listing, const struct cs_index *old)
{
	const struct cs_merge_input input = merge_input(listing, old);
	const uint64_t bytes = listing->bytes + cs_unchanged_bytes(listing->unchanged);

	return cs_publish_index(&input, bytes, listing->dataset);
}
