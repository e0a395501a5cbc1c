/* Turns the merge of a listing and the old index into the next index. */
#include "cachestore/indexer/publish.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>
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

struct build {
	XXH3_state_t digest;
	const struct cs_dataset *dataset;
	uint64_t listing_bytes;
	struct cs_lmdb_builder index;
	struct cs_lmdb_builder links; /* the id of each hard-linked version; opened on demand */
	struct cs_disk_trailer trailer;
};

static int open_draft(const struct build *build, struct cs_lmdb_builder *draft, const char *name)
{
	char path[CS_PATH_MAX];

	return cs_lmdb_builder_open(
		draft, cs_path(path, "%s/" CS_DIR_SCRATCH "/%s", build->dataset->dir, name),
		build->listing_bytes);
}

/* Gives all the names of a hard-linked file the id of the first, so its bytes are kept once. */
static int share_id(struct build *build, struct cs_entry *entry)
{
	const uint64_t version[] = {
		entry->dev,	      entry->ino,	    entry->size,
		entry->mtime.tv_sec,  entry->mtime.tv_nsec, entry->ctime.tv_sec,
		entry->ctime.tv_nsec,
	};
	const struct cs_bytes key = { (const char *)version, sizeof(version) };
	struct cs_bytes id = { (const char *)&entry->id, sizeof(entry->id) };
	int rc = build->links.env ? 0 : open_draft(build, &build->links, "links");

	if (rc < 0)
		return rc;
	rc = cs_lmdb_builder_get(&build->links, key, &id);
	if (rc == -ENOENT)
		return cs_lmdb_builder_put(&build->links, key, id, false);
	if (rc == 0) {
		memcpy(&entry->id, id.data, sizeof(entry->id));
		entry->flags |= CS_ENTRY_ALIAS;
	}
	return rc;
}

static int assign_id(struct build *build, struct cs_entry *entry, const struct cs_merge_row *row)
{
	const struct cs_bytes indexed = row->indexed;
	struct cs_entry old;
	int rc = 0;

	entry->id = build->trailer.next_id;
	if (indexed.data && !row->is_rewritten &&
	    cs_entry_decode(&old, indexed.data, indexed.length) == 0 &&
	    cs_entry_same_version(entry, &old))
		entry->id = old.id;
	if (entry->nlink > 1 && !(entry->flags & CS_ENTRY_LOOSE_INODE))
		rc = share_id(build, entry);
	if (entry->id == build->trailer.next_id)
		build->trailer.next_id++;
	return rc;
}

/* The digest takes only what every node's listing of the source agrees on. */
static void account(struct build *build, struct cs_bytes key, const struct cs_entry *entry)
{
	const uint64_t facts[] = { key.length,		entry->mode,	      entry->size,
				   entry->mtime.tv_sec, entry->mtime.tv_nsec, entry->target_length,
				   entry->tag_length };

	XXH3_128bits_update(&build->digest, facts, sizeof(facts));
	XXH3_128bits_update(&build->digest, key.data, key.length);
	if (entry->target)
		XXH3_128bits_update(&build->digest, entry->target, entry->target_length);
	if (entry->tag)
		XXH3_128bits_update(&build->digest, entry->tag, entry->tag_length);

	if (S_ISDIR(entry->mode))
		build->trailer.directories++;
	else
		build->trailer.files++;
	if (cs_entry_has_bytes(entry))
		build->trailer.bytes += entry->size;
}

static int write_row(const struct cs_merge_row *row, void *arg)
{
	char record[CS_RECORD_MAX];
	struct build *build = arg;
	struct cs_entry entry;
	int rc;

	if (!row->listed.data)
		return 0;
	if (row->key.length == CS_KEY_HEAD || cs_key_is_shard(row->key))
		return cs_lmdb_builder_put(&build->index, row->key, row->listed, true);
	rc = cs_entry_decode(&entry, row->listed.data, row->listed.length);
	if (rc == 0 && !S_ISDIR(entry.mode))
		rc = assign_id(build, &entry, row);
	if (rc < 0)
		return rc;
	account(build, row->key, &entry);
	return cs_lmdb_builder_put(&build->index, row->key,
				   (struct cs_bytes){ record, cs_entry_encode(&entry, record) },
				   true);
}

static int append_shortcuts(struct build *build, int fd, uint64_t *end)
{
	struct cs_disk_trailer *trailer = &build->trailer;
	const size_t length = trailer->tree_length = *end;
	void *map = mmap(NULL, length, PROT_READ, MAP_SHARED, fd, 0);
	char scratch[CS_PATH_MAX];
	struct cs_btree tree;
	int rc;

	if (map == MAP_FAILED)
		return -errno;
	/* This also refuses the pages of an LMDB that no longer writes the format we read. */
	rc = cs_btree_init(&tree, map, length);
	if (rc == 0) {
		trailer->meta_checksum = cs_hash(map, 2 * (size_t)tree.page_size, 0);
		rc = cs_hash_index_write(
			&tree, trailer->files + trailer->directories,
			cs_path(scratch, "%s/" CS_DIR_SCRATCH, build->dataset->dir), fd, end);
	}
	munmap(map, length);
	return rc;
}

static int append_trailer(struct build *build, int fd, uint64_t length)
{
	struct cs_disk_trailer *trailer = &build->trailer;
	void *map = mmap(NULL, length, PROT_READ, MAP_SHARED, fd, 0);
	XXH128_canonical_t digest;

	if (map == MAP_FAILED)
		return -errno;
	trailer->body_checksum = cs_hash(map, length, 0);
	munmap(map, length);

	XXH128_canonicalFromHash(&digest, XXH3_128bits_digest(&build->digest));
	memcpy(trailer->digest, &digest, sizeof(trailer->digest));
	trailer->header = cs_header_make(CS_MAGIC_INDEX, build->dataset->uuid);
	trailer->checksum = cs_hash(trailer, offsetof(struct cs_disk_trailer, checksum), 0);
	return cs_append_at(fd, trailer, sizeof(*trailer), length);
}

static int seal_index(struct build *build, const char *destination)
{
	const int fd = cs_lmdb_builder_finish(&build->index) ?: cs_open(build->index.path, O_RDWR);
	uint64_t end;
	int rc;

	if (fd < 0)
		return fd;
	end = lseek(fd, 0, SEEK_END);
	rc = cs_permissions_like_parent(fd, destination) ?: append_shortcuts(build, fd, &end);
	return cs_sync_close(fd, rc ?: append_trailer(build, fd, end));
}

/* Slots exist before their ids are published, so a reader can take a missing one for damage. */
static int provide_slots(const struct cs_dataset *dataset, uint64_t first_id, uint64_t next_id)
{
	struct cs_slots slots = { 0 };
	int rc = cs_slots_open(&slots, dataset, next_id, true);

	for (uint64_t id = first_id; rc >= 0 && id < next_id;
	     id += CS_SEGMENT_SLOTS - id % CS_SEGMENT_SLOTS)
		rc = cs_slots_ensure(&slots, id);
	cs_slots_close(&slots);
	return rc < 0 ? rc : 0;
}

int cs_publish_index(const struct cs_merge_input *input, uint64_t bytes,
		     const struct cs_dataset *dataset)
{
	const struct cs_index *old = input->old;
	const uint64_t first_id = old ? old->next_id : 1;
	struct build build = { .dataset = dataset, .listing_bytes = bytes };
	char path[CS_PATH_MAX];
	int rc = open_draft(&build, &build.index, CS_FILE_INDEX);

	build.trailer.generation = old ? old->generation + 1 : 1;
	build.trailer.next_id = first_id;
	XXH3_128bits_reset(&build.digest);
	if (rc == 0)
		rc = cs_merge(input, write_row, &build);
	cs_lmdb_builder_close(&build.links);
	if (rc == 0)
		rc = seal_index(&build, cs_path(path, "%s/" CS_FILE_INDEX, dataset->dir));
	if (rc == 0)
		rc = provide_slots(dataset, first_id, build.trailer.next_id);
	if (rc == 0 && old)
		rc = cs_pin_retire(dataset, old);
	if (rc == 0)
		rc = cs_rename(build.index.path, path, 0);
	cs_lmdb_builder_close(&build.index);
	return rc;
}
