/* Scans an index for uncached files, one file each time that the engine asks for a transfer. */
#include "tools/ingest/missing.h"

#include <stdlib.h>
#include <string.h>

#include "cachestore/read/index_query.h"
#include "cachestore/write/slot_update.h"
#include "tools/util/array.h"

/*
 * Allocates an item, with the paths after its `size` bytes. A member is fetched as a range of its
 * shard, so its transfer has the shard's path and version.
 */
static int make_item(struct missing_item **out, size_t size, const struct cs_index *index,
		     const struct ingest_file *file, const char *path)
{
	const struct cs_entry *entry = &file->entry;
	char shard_path[PATH_MAX], *memory, *path_copy, *shard_path_copy;
	struct cs_shard shard = { 0 };
	struct missing_item *item;

	shard_path[0] = '\0';
	if (entry->shard) {
		const int rc = cs_shard_find(index, entry->shard, &shard, shard_path);

		if (rc != 0)
			return rc;
	}
	memory = calloc(1, size + strlen(path) + 1 + strlen(shard_path) + 1);
	if (!memory)
		return -ENOMEM;
	path_copy = memory + size;
	shard_path_copy = stpcpy(path_copy, path) + 1;
	stpcpy(shard_path_copy, shard_path);

	item = (struct missing_item *)(void *)memory;
	item->file = *file;
	item->transfer = (struct transfer){
		.path = entry->shard ? shard_path_copy : path_copy,
		.file = entry->shard ? shard.file : *entry,
		.offset = entry->locator,
		.length = entry->size,
		.named = { .path = path_copy, .entry = &item->file.entry },
	};
	*out = item;
	return 0;
}

int missing_item_open(struct missing_item **out, size_t size, const struct cs_index *index,
		      uint64_t position, struct ingest *ingest)
{
	struct ingest_file file;
	struct cs_entry entry;
	char path[PATH_MAX];
	int rc = cs_index_at(index, position, &entry, path);

	if (rc != 0)
		return rc;
	rc = ingest_begin(ingest, &file, &entry);
	if (rc != 0)
		return rc;
	rc = make_item(out, size, index, &file, path);
	if (rc != 0)
		ingest_end(ingest, &file, false);
	return rc;
}

static bool is_wanted(const struct missing *missing, const struct cs_entry *entry)
{
	if (!cs_slots_is_uncached(missing->slots, entry))
		return false;
	if (missing->only && !cs_id_set_has(missing->only, entry->id))
		return false;
	if (missing->except && cs_id_set_has(missing->except, entry->id))
		return false;
	if (!entry->shard)
		return true;
	return array_find_by_id(missing->shards, missing->shard_count, sizeof(*missing->shards),
				entry->shard) != NULL;
}

/* Returns 1 with a transfer for the scan's entry, 0 if that does not fit, or an error. */
static int start_transfer(struct missing *missing, struct transfer **out)
{
	struct missing_item *item;
	const int rc = missing_item_open(&item, sizeof(*item), missing->index,
					 cs_scan_tell(&missing->scan), missing->store);

	/* The scan goes on after a file that does not fit, since a smaller one may. */
	if (rc == INGEST_NO_ROOM)
		return 0;
	if (rc != 0)
		return rc;
	*out = &item->transfer;
	return 1;
}

static int next_transfer(struct transfer_queue *queue, struct transfer **out)
{
	struct missing *missing = (struct missing *)queue;

	while (missing->scan_rc > 0) {
		int rc = 0;

		if (is_wanted(missing, &missing->scan.entry))
			rc = start_transfer(missing, out);
		missing->scan_rc = cs_scan_next(&missing->scan);
		if (rc != 0)
			return rc;
	}
	return missing->scan_rc;
}

static int put_bytes(struct transfer_queue *queue, struct transfer *transfer, uint64_t at,
		     const char *data, size_t length)
{
	const struct missing *missing = (struct missing *)queue;
	struct missing_item *item = (struct missing_item *)transfer;

	return ingest_put(missing->store, &item->file, at, data, length);
}

static int end_transfer(struct transfer_queue *queue, struct transfer *transfer, bool whole)
{
	const struct missing *missing = (struct missing *)queue;
	struct missing_item *item = (struct missing_item *)transfer;
	const int rc = ingest_end(missing->store, &item->file, whole);

	free(item);
	return rc;
}

struct transfer_queue *missing_transfers(struct missing *missing)
{
	missing->queue = (struct transfer_queue){
		.next = next_transfer,
		.put = put_bytes,
		.end = end_transfer,
	};
	missing->scan_rc = cs_scan_all(&missing->scan, missing->index);
	return &missing->queue;
}
