/*
 * Writes a dataset's next index, and publishes it.
 *
 * Each listed row of the merge goes into a new file in the scratch directory, or only those that
 * differ from a base, if they are few. On the way, a file gets its id: the old one if the file is
 * unchanged, and a new one otherwise. The new file is then renamed over the published index.
 */
#include "cachestore/indexer/publish.h"

#include <errno.h>
#include <sys/param.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

#include "cachestore/host/base/io.h"
#include "cachestore/host/read/pin.h"
#include "cachestore/host/read/slots.h"
#include "cachestore/indexer/delta.h"
#include "cachestore/write/bases.h"
#include "cachestore/write/retired.h"
#include "cachestore/write/slot_update.h"

#define FIRST_FILE_ID 1
#define FIRST_GENERATION 1
/* The name, in the scratch directory, of the table of hard links. */
#define HARD_LINKS_FILE "links"

struct build {
	XXH3_state_t digest;
	const struct cs_dataset *dataset;
	uint64_t listing_bytes;
	struct cs_layer_writer writer;
	struct cs_disk_trailer *trailer; /* the writer's; it counts the rows and ids so far */
	struct cs_delta *delta;		 /* NULL if the index is written whole */
	/* This maps each hard-linked file to its id. It is opened when the first one is found. */
	struct cs_lmdb_builder hard_links;
};

static int open_hard_links(struct build *build)
{
	char path[CS_PATH_MAX];

	cs_path(path, "%s/" CS_DIR_SCRATCH "/" HARD_LINKS_FILE, build->dataset->dir);
	return cs_lmdb_builder_open(&build->hard_links, path, build->listing_bytes);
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
		rc = open_hard_links(build);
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
	const uint64_t new_id = build->trailer->next_id;
	int rc = 0;

	entry->id = old_id_or(row, entry, new_id);
	/* Hard links can be recognised only if the source's inode numbers are stable. */
	if (entry->nlink > 1 && !(entry->flags & CS_ENTRY_LOOSE_INODE))
		rc = unify_hard_link(build, entry);
	if (entry->id == new_id)
		build->trailer->next_id++;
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

static int put_row(struct build *build, struct cs_bytes key, struct cs_bytes value)
{
	if (build->delta)
		return cs_delta_put(build->delta, key, value);
	return cs_layer_writer_put(&build->writer, key, value);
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
		return put_row(build, row->key, row->listed);
	rc = cs_entry_decode(&entry, row->listed.data, row->listed.length);
	if (rc == 0 && !S_ISDIR(entry.mode))
		rc = assign_id(build, &entry, row);
	if (rc < 0)
		return rc;
	add_to_digest(&build->digest, row->key, &entry);
	add_to_totals(build->trailer, &entry);
	value.length = cs_entry_encode(&entry, record);
	return put_row(build, row->key, value);
}

static int write_rows(struct build *build, const struct cs_merge_input *input)
{
	XXH128_canonical_t digest;
	int rc;

	XXH3_128bits_reset(&build->digest);
	if (build->delta)
		cs_delta_begin(build->delta, &build->writer, input->old);
	rc = cs_merge(input, write_row, build);
	cs_lmdb_builder_close(&build->hard_links);
	if (rc == 0 && build->delta)
		rc = cs_delta_end(build->delta);
	XXH128_canonicalFromHash(&digest, XXH3_128bits_digest(&build->digest));
	memcpy(build->trailer->digest, &digest, sizeof(build->trailer->digest));
	return rc;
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

static uint64_t first_new_id(const struct cs_index *old)
{
	return old ? old->next_id : FIRST_FILE_ID;
}

/*
 * The rename is the moment of publication, and three things must come before it. The index is
 * synced, so that a crash cannot leave a part of one. Its slots exist, so that a reader may treat a
 * missing segment as damage. And the old index has its second name, so that a job which has pinned
 * it can always find it.
 */
static int replace_index(struct cs_layer_writer *writer, const struct cs_index *old)
{
	const struct cs_dataset *dataset = writer->dataset;
	char path[CS_PATH_MAX];
	int rc = cs_layer_writer_finish(writer, cs_pin_published_path(path, dataset));

	if (rc == 0)
		rc = create_segments(dataset, first_new_id(old), writer->tail.trailer.next_id);
	if (rc == 0 && old)
		rc = cs_retired_add(dataset, old);
	if (rc == 0)
		rc = cs_rename(writer->lmdb.path, path, 0);
	return rc;
}

/* As cs_publish_index(), with a delta or, if that is NULL, whole. */
static int publish_as(struct cs_delta *delta, const struct cs_merge_input *input,
		      uint64_t listing_bytes, const struct cs_dataset *dataset)
{
	const struct cs_index *old = input->old;
	const uint64_t generation = old ? old->generation + 1 : FIRST_GENERATION;
	struct build build = { .dataset = dataset, .listing_bytes = listing_bytes, .delta = delta };
	int rc = cs_layer_writer_open(&build.writer, dataset, generation, listing_bytes);

	build.trailer = &build.writer.tail.trailer;
	build.trailer->next_id = first_new_id(old);
	if (rc == 0)
		rc = write_rows(&build, input);
	if (rc == 0)
		rc = replace_index(&build.writer, old);
	cs_layer_writer_close(&build.writer);
	return rc;
}

int cs_publish_index(const struct cs_merge_input *input, uint64_t listing_bytes,
		     const struct cs_dataset *dataset)
{
	const struct cs_index *old = input->old;

	/* A delta's size shows only as it is written, but giving one up wastes little. */
	if (cs_delta_is_worthwhile(old) && cs_bases_add(dataset, old) == 0) {
		struct cs_delta delta;
		/* A delta also has the keys of the rows that it removes. */
		const int rc = publish_as(&delta, input, listing_bytes + old->map_length, dataset);

		if (rc != CS_DELTA_REFUSED)
			return rc;
	}
	return publish_as(NULL, input, listing_bytes, dataset);
}

static int copy_rows(struct cs_layer_writer *writer, const struct cs_index *old)
{
	struct cs_index_rows rows;
	char root[CS_KEY_MAX];
	int rc;

	for (rc = cs_index_rows_seek(&rows, old, cs_key_root(root)); rc > 0;
	     rc = cs_index_rows_next(&rows)) {
		rc = cs_layer_writer_put(writer, rows.key, rows.value);
		if (rc < 0)
			break;
	}
	return rc;
}

int cs_publish_copy(const struct cs_index *old, const struct cs_dataset *dataset)
{
	struct cs_layer_writer writer;
	struct cs_disk_trailer *trailer = &writer.tail.trailer;
	int rc = cs_layer_writer_open(&writer, dataset, old->generation + 1, old->map_length);

	trailer->next_id = old->next_id;
	trailer->files = old->totals.files;
	trailer->directories = old->totals.directories;
	trailer->bytes = old->totals.bytes;
	memcpy(trailer->digest, old->totals.digest, sizeof(trailer->digest));
	if (rc == 0)
		rc = copy_rows(&writer, old);
	if (rc == 0)
		rc = replace_index(&writer, old);
	cs_layer_writer_close(&writer);
	return rc;
}
