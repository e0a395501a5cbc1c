#include "cachestore/indexer/listing.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/param.h>

#include "cachestore/host/base/format.h"
#include "cachestore/host/base/hash.h"
#include "cachestore/indexer/annotator.h"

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

/* Whether the records agree in all that a listing says. Ids and aliases are the index's own. */
static bool same_record(struct cs_entry indexed, const struct cs_entry *listed,
			struct cs_bytes bytes)
{
	char record[CS_RECORD_MAX];

	indexed.id = listed->id;
	indexed.flags &= ~CS_ENTRY_ALIAS;
	return cs_entry_encode(&indexed, record) == bytes.length &&
	       memcmp(record, bytes.data, bytes.length) == 0;
}

/* The key says that it is the same version, whatever else the source tells of it. */
static bool same_shard(const struct cs_merge_row *row)
{
	struct cs_entry listed, indexed;

	return cs_entry_decode(&listed, row->listed.data, row->listed.length) == 0 &&
	       cs_entry_decode(&indexed, row->indexed.data, row->indexed.length) == 0 &&
	       listed.id == indexed.id && listed.shard == indexed.shard;
}

/* Returns an enum cs_change, or an error. A side that lacks the name is given a directory. */
static int change_in(const struct cs_merge_row *row, struct cs_entry *listed,
		     struct cs_entry *indexed)
{
	*listed = *indexed = (struct cs_entry){ .mode = S_IFDIR };
	if ((row->listed.data && cs_entry_decode(listed, row->listed.data, row->listed.length)) ||
	    (row->indexed.data && cs_entry_decode(indexed, row->indexed.data, row->indexed.length)))
		return -EBADMSG;
	if (S_ISDIR(indexed->mode))
		return S_ISDIR(listed->mode) ? CS_CHANGE_NONE : CS_CHANGE_ADDED;
	if (S_ISDIR(listed->mode))
		return CS_CHANGE_REMOVED;
	if (row->is_rewritten || !cs_entry_same_version(listed, indexed))
		return CS_CHANGE_CHANGED;
	return CS_CHANGE_NONE;
}

static int compare_row(const struct cs_merge_row *row, void *arg)
{
	struct cs_entry listed, indexed;
	struct cs_changes *changes = arg;
	int change;

	if (row->key.length == CS_KEY_HEAD)
		return 0;
	if (cs_key_is_shard(row->key)) {
		changes->any |= !row->listed.data || !row->indexed.data || !same_shard(row);
		return 0;
	}
	change = change_in(row, &listed, &indexed);
	if (change < 0)
		return change;
	if (change != CS_CHANGE_NONE || !row->listed.data || !row->indexed.data ||
	    !same_record(indexed, &listed, row->listed))
		changes->any = true;
	changes->names += row->listed.data && cs_key_dir(row->key) != 0;
	changes->added += change == CS_CHANGE_ADDED;
	changes->changed += change == CS_CHANGE_CHANGED;
	changes->removed += change == CS_CHANGE_REMOVED;
	return 0;
}

struct differing {
	struct cs_differences *differences;
	char path[PATH_MAX + NAME_MAX + 1];
	char *name; /* in that, after the path of the directory whose names these are */
};

static int differ_row(const struct cs_merge_row *row, void *arg)
{
	const struct cs_bytes name = cs_key_name(row->key),
			      dir = row->listed.data ? row->listed : row->indexed;
	struct differing *differing = arg;
	struct cs_entry listed, indexed;
	int change;

	if (name.length == 0) {
		differing->name = mempcpy(differing->path, dir.data, MIN(dir.length, PATH_MAX - 1));
		if (dir.length > 0)
			*differing->name++ = '/';
		return 0;
	}
	change = cs_key_dir(row->key) == 0 ? CS_CHANGE_NONE : change_in(row, &listed, &indexed);
	if (change > CS_CHANGE_NONE) {
		*(char *)mempcpy(differing->name, name.data, MIN(name.length, NAME_MAX)) = '\0';
		differing->differences->found(differing->differences, differing->path, change);
	}
	return MIN(change, 0);
}

int cs_listing_differ(struct cs_listing *listing, const struct cs_index *old,
		      struct cs_differences *differences)
{
	const struct cs_merge_input input = input_of(listing, old);
	struct differing differing = { differences };

	differing.name = differing.path;
	return cs_merge(&input, differ_row, &differing);
}

int cs_listing_compare(struct cs_listing *listing, const struct cs_index *old,
		       struct cs_clashes *clashes, struct cs_changes *out)
{
	struct cs_merge_input input = input_of(listing, old);

	input.clashes = clashes;
	*out = (struct cs_changes){ 0 };
	return cs_merge(&input, compare_row, out);
}

int cs_listing_publish(struct cs_listing *listing, const struct cs_index *old)
{
	const struct cs_merge_input input = input_of(listing, old);

	return cs_merge_publish(&input, listing->bytes, listing->dataset);
}
