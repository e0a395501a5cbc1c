/*
 * Writes a dataset's next index, and publishes it.
 *
 * Each listed row of the merge goes into a new LMDB file in the scratch directory. On the way, a
 * file gets its id: the old one if the file is unchanged, and a new one otherwise. The hash table
 * and the trailer are then appended to the LMDB file, and it is renamed over the published index.
 */
#include "cachestore/indexer/publish.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <unistd.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

#include "cachestore/host/base/format.h"
#include "cachestore/host/base/hash.h"
#include "cachestore/host/base/io.h"
#include "cachestore/host/read/slots.h"
#include "cachestore/indexer/hash_index_writer.h"
#include "cachestore/indexer/lmdb_builder.h"
#include "cachestore/util/fs.h"
#include "cachestore/write/retired.h"
#include "cachestore/write/slot_update.h"

#define FIRST_FILE_ID 1
#define FIRST_GENERATION 1
#define LMDB_META_PAGES 2
/* The name, in the scratch directory, of the table of hard links. */
#define HARD_LINKS_FILE "links"

struct build {
	XXH3_state_t digest;
	const struct cs_dataset *dataset;
	uint64_t listing_bytes;
	struct cs_lmdb_builder index;
	/* This maps each hard-linked file to its id. It is opened when the first one is found. */
	struct cs_lmdb_builder hard_links;
	struct cs_disk_trailer trailer; /* its totals and `next_id` grow as rows are written */
};

static int open_in_scratch(const struct build *build, struct cs_lmdb_builder *builder,
			   const char *name)
{
	char path[CS_PATH_MAX];

	cs_path(path, "%s/" CS_DIR_SCRATCH "/%s", build->dataset->dir, name);
	return cs_lmdb_builder_open(builder, path, build->listing_bytes);
}

/*
 * Gives each name of a hard-linked file the id of its first name, so that its bytes are stored
 * once. The size and times are part of the key, because the file may have changed during the
 * listing.
 */
static int unify_hard_link(struct build *build, struct cs_entry *entry)
{
	const uint64_t version[] = {
		entry->dev,	      entry->ino,	    entry->size,
		entry->mtime.tv_sec,  entry->mtime.tv_nsec, entry->ctime.tv_sec,
		entry->ctime.tv_nsec,
	};
	const struct cs_bytes key = { .data = (const char *)version, .length = sizeof(version) };
	const struct cs_bytes id = { .data = (const char *)&entry->id,
				     .length = sizeof(entry->id) };
	struct cs_bytes first_id;
	int rc;

	if (!build->hard_links.env) {
		rc = open_in_scratch(build, &build->hard_links, HARD_LINKS_FILE);
		if (rc < 0)
			return rc;
	}
	rc = cs_lmdb_builder_get(&build->hard_links, key, &first_id);
	if (rc == -ENOENT)
		return cs_lmdb_builder_put(&build->hard_links, key, id, false);
	if (rc != 0)
		return rc;
	memcpy(&entry->id, first_id.data, sizeof(entry->id));
	entry->flags |= CS_ENTRY_ALIAS;
	return 0;
}

/* Returns the file's id in the old index if it is still the same version, and `new_id` if not. */
static uint64_t old_id_or(const struct cs_merge_row *row, const struct cs_entry *entry,
			  uint64_t new_id)
{
	struct cs_entry old;

	if (!row->indexed.data || row->is_rewritten)
		return new_id;
	if (cs_entry_decode(&old, row->indexed.data, row->indexed.length) != 0)
		return new_id;
	return cs_entry_same_version(entry, &old) ? old.id : new_id;
}

static int assign_id(struct build *build, struct cs_entry *entry, const struct cs_merge_row *row)
{
	const uint64_t new_id = build->trailer.next_id;
	int rc = 0;

	entry->id = old_id_or(row, entry, new_id);
	/* Hard links can be recognised only if the source's inode numbers are stable. */
	if (entry->nlink > 1 && !(entry->flags & CS_ENTRY_LOOSE_INODE))
		rc = unify_hard_link(build, entry);
	if (entry->id == new_id)
		build->trailer.next_id++;
	return rc;
}

/* The digest covers only what is the same in every node's listing of the source. */
static void add_to_digest(XXH3_state_t *digest, struct cs_bytes key, const struct cs_entry *entry)
{
	const uint64_t numbers[] = { key.length,	   entry->mode,
				     entry->size,	   entry->mtime.tv_sec,
				     entry->mtime.tv_nsec, entry->target_length,
				     entry->tag_length };

	XXH3_128bits_update(digest, numbers, sizeof(numbers));
	XXH3_128bits_update(digest, key.data, key.length);
	if (entry->target)
		XXH3_128bits_update(digest, entry->target, entry->target_length);
	if (entry->tag)
		XXH3_128bits_update(digest, entry->tag, entry->tag_length);
}

static void add_to_totals(struct cs_disk_trailer *trailer, const struct cs_entry *entry)
{
	if (S_ISDIR(entry->mode))
		trailer->directories++;
	else
		trailer->files++;
	if (cs_entry_has_bytes(entry))
		trailer->bytes += entry->size;
}

static int write_row(const struct cs_merge_row *row, void *arg)
{
	char record[CS_RECORD_MAX];
	struct cs_bytes value = { .data = record };
	struct build *build = arg;
	struct cs_entry entry;
	int rc;

	/* A key that only the old index has is left out. */
	if (!row->listed.data)
		return 0;
	if (row->type == CS_ROW_DIR_HEADER || row->type == CS_ROW_SHARD)
		return cs_lmdb_builder_put(&build->index, row->key, row->listed, true);
	rc = cs_entry_decode(&entry, row->listed.data, row->listed.length);
	if (rc == 0 && !S_ISDIR(entry.mode))
		rc = assign_id(build, &entry, row);
	if (rc < 0)
		return rc;
	add_to_digest(&build->digest, row->key, &entry);
	add_to_totals(&build->trailer, &entry);
	value.length = cs_entry_encode(&entry, record);
	return cs_lmdb_builder_put(&build->index, row->key, value, true);
}

/* Appends the hash table to the tree, which ends at *end, and moves *end past the table. */
static int append_hash_table(struct build *build, int fd, uint64_t *end)
{
	struct cs_disk_trailer *trailer = &build->trailer;
	const uint64_t name_count = trailer->files + trailer->directories;
	const size_t tree_length = *end;
	void *map = mmap(NULL, tree_length, PROT_READ, MAP_SHARED, fd, 0);
	char scratch[CS_PATH_MAX];
	struct cs_btree tree;
	int rc;

	if (map == MAP_FAILED)
		return -errno;
	/* This fails if liblmdb has written a format that our own reader does not know. */
	rc = cs_btree_init(&tree, map, tree_length);
	if (rc == 0) {
		trailer->tree_length = tree_length;
		trailer->meta_checksum = cs_hash(map, LMDB_META_PAGES * (size_t)tree.page_size, 0);
		cs_path(scratch, "%s/" CS_DIR_SCRATCH, build->dataset->dir);
		rc = cs_hash_index_write(&tree, name_count, scratch, fd, end);
	}
	munmap(map, tree_length);
	return rc;
}

static int append_trailer(struct build *build, int fd, uint64_t body_length)
{
	struct cs_disk_trailer *trailer = &build->trailer;
	void *map = mmap(NULL, body_length, PROT_READ, MAP_SHARED, fd, 0);
	XXH128_canonical_t digest;

	if (map == MAP_FAILED)
		return -errno;
	trailer->body_checksum = cs_hash(map, body_length, 0);
	munmap(map, body_length);

	XXH128_canonicalFromHash(&digest, XXH3_128bits_digest(&build->digest));
	memcpy(trailer->digest, &digest, sizeof(trailer->digest));
	trailer->header = cs_header_make(CS_MAGIC_INDEX, build->dataset->uuid);
	trailer->checksum = cs_hash(trailer, offsetof(struct cs_disk_trailer, checksum), 0);
	return cs_append_at(fd, trailer, sizeof(*trailer), body_length);
}

/* Turns the LMDB file into a complete, synced index, with the mode that `destination` needs. */
static int finish_index(struct build *build, const char *destination)
{
	int rc = cs_lmdb_builder_finish(&build->index);
	uint64_t end;
	int fd;

	if (rc < 0)
		return rc;
	fd = cs_open(build->index.path, O_RDWR);
	if (fd < 0)
		return fd;
	end = lseek(fd, 0, SEEK_END);
	rc = cs_permissions_like_parent(fd, destination);
	if (rc == 0)
		rc = append_hash_table(build, fd, &end);
	if (rc == 0)
		rc = append_trailer(build, fd, end);
	return cs_sync_close(fd, rc);
}

/* Makes sure that there are slot segments for the ids from `first_id` to just below `next_id`. */
static int create_segments(const struct cs_dataset *dataset, uint64_t first_id, uint64_t next_id)
{
	struct cs_slots slots = { 0 };
	int rc = cs_slots_open(&slots, dataset, next_id, true);

	/* One id from each segment is enough. */
	for (uint64_t id = first_id; rc >= 0 && id < next_id;
	     id = roundup(id + 1, CS_SEGMENT_SLOTS))
		rc = cs_slots_ensure(&slots, id);
	cs_slots_close(&slots);
	return rc < 0 ? rc : 0;
}

int cs_publish_index(const struct cs_merge_input *input, uint64_t listing_bytes,
		     const struct cs_dataset *dataset)
{
	const struct cs_index *old = input->old;
	const uint64_t first_id = old ? old->next_id : FIRST_FILE_ID;
	struct build build = {
		.dataset = dataset,
		.listing_bytes = listing_bytes,
		.trailer.generation = old ? old->generation + 1 : FIRST_GENERATION,
		.trailer.next_id = first_id,
	};
	char path[CS_PATH_MAX];
	int rc;

	cs_path(path, "%s/" CS_FILE_INDEX, dataset->dir);
	XXH3_128bits_reset(&build.digest);
	rc = open_in_scratch(&build, &build.index, CS_FILE_INDEX);
	if (rc == 0)
		rc = cs_merge(input, write_row, &build);
	cs_lmdb_builder_close(&build.hard_links);

	/*
	 * The rename is the moment of publication, and three things must come before it. The index
	 * is synced, so that a crash cannot leave a part of one. Its slots exist, so that a reader
	 * may treat a missing segment as damage. And the old index has its second name, so that a
	 * job which has pinned it can always find it.
	 */
	if (rc == 0)
		rc = finish_index(&build, path);
	if (rc == 0)
		rc = create_segments(dataset, first_id, build.trailer.next_id);
	if (rc == 0 && old)
		rc = cs_retired_add(dataset, old);
	if (rc == 0)
		rc = cs_rename(build.index.path, path, 0);
	cs_lmdb_builder_close(&build.index);
	return rc;
}
