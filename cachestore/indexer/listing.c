#include "cachestore/indexer/listing.h"

#include <errno.h>
#include <stdlib.h>

#include "cachestore/host/base/format.h"
#include "cachestore/host/base/hash.h"
#include "cachestore/indexer/annotator.h"
#include "cachestore/indexer/compare.h"
#include "cachestore/indexer/publish.h"

#define RECENT_DIRS 65536

struct cs_listing {
	const struct cs_dataset *dataset;
	struct cs_sorter *sorter;
	uint64_t bytes;
	struct cs_annotator annotator; /* if it has kinds */
	uint64_t implied[RECENT_DIRS]; /* hashes of paths; one that is forgotten is added again */
};

int cs_listing_open(struct cs_listing **out, const struct cs_dataset *dataset, size_t memory)
{
	struct cs_listing *listing = calloc(1, sizeof(*listing));
	char dir[CS_PATH_MAX];
	int rc;

	if (!listing)
		return -ENOMEM;
	listing->dataset = dataset;
	rc = cs_sorter_open(&listing->sorter, cs_path(dir, "%s/" CS_DIR_SCRATCH, dataset->dir),
			    memory);
	if (rc < 0)
		free(listing);
	else
		*out = listing;
	return rc;
}

void cs_listing_close(struct cs_listing *listing)
{
	if (!listing)
		return;
	cs_kinds_close(listing->annotator.kinds);
	cs_sorter_close(listing->sorter);
	free(listing);
}

static int add_item(struct cs_listing *listing, struct cs_bytes key, const char *value,
		    size_t length)
{
	listing->bytes += key.length + length;
	return cs_sorter_add(listing->sorter, key, (struct cs_bytes){ value, length });
}

/* Makes the key of a path, and the id that it has if it is a directory. */
static int locate(const char *path, char buffer[CS_KEY_MAX], struct cs_bytes *key, uint64_t *id)
{
	*key = cs_key_root(buffer);
	*id = CS_ROOT_ID;
	for (const char *name = path, *end = path; *end; name = end + 1) {
		size_t length;

		end = strchrnul(name, '/');
		length = end - name;
		if (length > NAME_MAX || end - path >= PATH_MAX)
			return -ENAMETOOLONG;
		if (length <= 2 && strncmp(name, "..", length) == 0)
			return -EINVAL;
		if (*end == '\0')
			*key = cs_key_make(buffer, *id, name, length);
		*id = cs_child_id(*id, name, length);
	}
	return 0;
}

int cs_listing_add(struct cs_listing *listing, const char *path, const struct cs_entry *entry)
{
	char buffer[CS_KEY_MAX], record[CS_RECORD_MAX];
	struct cs_entry copy = *entry;
	struct cs_bytes key;
	int rc = locate(path, buffer, &key, &copy.id);

	if (rc < 0)
		return rc;
	if (entry->target_length >= PATH_MAX || entry->tag_length > CS_TAG_MAX)
		return -ENAMETOOLONG;
	if (!S_ISDIR(entry->mode))
		copy.id = entry->shard ? entry->id : 0;
	rc = add_item(listing, key, record, cs_entry_encode(&copy, record));
	if (rc == 0 && S_ISDIR(entry->mode))
		rc = add_item(listing, cs_key_make(buffer, copy.id, "", 0), path, strlen(path));
	return rc;
}

int cs_listing_add_parents(struct cs_listing *listing, const char *path, const struct cs_entry *dir)
{
	char parent[PATH_MAX];
	int rc = 0;

	if (strlen(path) >= PATH_MAX)
		return -ENAMETOOLONG;
	stpcpy(parent, path);
	while (rc == 0 && *parent) {
		char *end = strrchr(parent, '/') ?: parent;
		const uint64_t hash = cs_hash(parent, end - parent, 1);

		if (listing->implied[hash % RECENT_DIRS] == hash)
			break;
		listing->implied[hash % RECENT_DIRS] = hash;
		*end = '\0';
		rc = cs_listing_add(listing, parent, dir);
	}
	return rc;
}

int cs_listing_add_shard(struct cs_listing *listing, const struct cs_shard *shard)
{
	char key[CS_KEY_MAX], record[CS_RECORD_MAX];
	struct cs_entry entry = shard->file;

	entry.id = shard->members;
	entry.shard = shard->filters;
	entry.target = shard->path;
	entry.target_length = strlen(shard->path);
	return add_item(listing, cs_key_shard(key, shard->id), record,
			cs_entry_encode(&entry, record));
}

int cs_listing_annotate(struct cs_listing *listing, struct cs_live_patterns *patterns,
			const struct cs_dirty_set *dirty, uint32_t ticket)
{
	listing->annotator.dirty = dirty;
	listing->annotator.ticket = ticket;
	return cs_kinds_open(&listing->annotator.kinds, listing->sorter, patterns);
}

static struct cs_merge_input input_of(struct cs_listing *listing, const struct cs_index *old)
{
	return (struct cs_merge_input){
		.listing = listing->sorter,
		.old = old,
		.annotator = listing->annotator.kinds ? &listing->annotator : NULL,
	};
}

int cs_listing_differ(struct cs_listing *listing, const struct cs_index *old,
		      struct cs_differences *differences)
{
	const struct cs_merge_input input = input_of(listing, old);

	return cs_compare_report(&input, differences);
}

int cs_listing_compare(struct cs_listing *listing, const struct cs_index *old,
		       struct cs_clashes *clashes, struct cs_changes *out)
{
	struct cs_merge_input input = input_of(listing, old);

	input.clashes = clashes;
	return cs_compare_count(&input, out);
}

int cs_listing_publish(struct cs_listing *listing, const struct cs_index *old)
{
	const struct cs_merge_input input = input_of(listing, old);

	return cs_publish_index(&input, listing->bytes, listing->dataset);
}
