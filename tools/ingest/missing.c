/* Scans an index for uncached files, one file each time that the engine asks for a transfer. */
#include "tools/ingest/missing.h"

#include <stdlib.h>
#include <string.h>

#include "cachestore/host/read/digest_tag.h"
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

/* Returns whether the source may have moved on from the stored spans, unseen by the listing. */
static bool may_be_outdated(const struct missing_item *item)
{
	return draft_state(item->file.draft).seen != CS_SEEN_LISTED ||
	       (item->transfer.file.flags & CS_ENTRY_UNVERSIONED);
}

/* Limits the transfer of a large file to the first spans from `start` that it lacks, and that fit.
 */
static int choose_spans(struct missing_item *item, uint64_t start)
{
	const struct draft *draft = item->file.draft;
	const uint64_t size = item->file.entry.size;
	const uint64_t count = howmany(size, CS_SPAN_SIZE);
	const struct cs_draft_state state = draft_state(draft);
	uint64_t room = draft_room(draft);
	int rc;

	item->transfer.seen = state.seen;
	item->transfer.is_tentative = state.inherited > 0 && may_be_outdated(item);
	/* A file whose version is a digest has to be read from start to end. */
	if (room == size || cs_entry_has_digest(&item->transfer.file))
		return 0;
	rc = cs_id_set_init(&item->spans, count);
	if (rc < 0)
		return rc;
	item->transfer.spans = &item->spans;
	/* A killed fill may have left nothing to fetch, but a transfer needs a request. */
	if (room == 0)
		cs_id_set_assign(&item->spans, count - 1, true);
	for (uint64_t at = start; at < size && room > 0; at += CS_SPAN_SIZE) {
		if (!draft_lacks(draft, at) || cs_span_length(size, at) > room)
			continue;
		cs_id_set_assign(&item->spans, at / CS_SPAN_SIZE, true);
		room -= cs_span_length(size, at);
	}
	return 0;
}

/* Makes the item for a file that has been begun. On failure, the file is ended. */
static int open_item(struct missing_item **out, size_t size, const struct cs_index *index,
		     struct ingest_file *file, const char *path, uint64_t start,
		     struct ingest *ingest)
{
	struct missing_item *item = NULL;
	int rc = make_item(&item, size, index, file, path);

	if (rc == 0 && file->draft)
		rc = choose_spans(item, start);
	if (rc != 0) {
		ingest_end(ingest, file, false);
		free(item);
		return rc;
	}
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

	if (rc == 0)
		rc = ingest_begin(ingest, &file, &entry);
	if (rc != 0)
		return rc;
	return open_item(out, size, index, &file, path, 0, ingest);
}

int missing_item_confirm(struct transfer_queue *queue, struct transfer *transfer, uint64_t at,
			 uint64_t length)
{
	struct missing_item *item = (struct missing_item *)transfer;

	(void)queue;
	if (!item->file.draft)
		return 0;
	return draft_confirm(item->file.draft, at, length, transfer->seen);
}

int missing_item_end(struct missing_item *item, struct ingest *ingest, bool whole)
{
	struct draft *draft = item->file.draft;

	cs_id_set_release(&item->spans);
	/* The file may keep its id, if the listing has no version for it. Its spans must not stay.
	 */
	if (draft && item->transfer.error == SOURCE_CHANGED && may_be_outdated(item))
		return draft_discard(draft);
	return ingest_end(ingest, &item->file, whole);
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

static int note_left_out(struct missing *missing)
{
	const uint64_t position = cs_scan_tell(&missing->scan);

	if (missing->scan.entry.size < CS_LARGE_MIN)
		return 0;
	return array_append(missing->left_out, missing->left_out_count, position) ? 0 : -ENOMEM;
}

/* Returns 1 with a transfer for the scan's entry, 0 if that does not fit, or an error. */
static int start_transfer(struct missing *missing, struct transfer **out)
{
	struct missing_item *item;
	const int rc = missing_item_open(&item, sizeof(*item), missing->index,
					 cs_scan_tell(&missing->scan), missing->store);

	/* The scan goes on after a file that does not fit, since a smaller one may. */
	if (rc == INGEST_NO_ROOM)
		return note_left_out(missing);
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
	const int rc = missing_item_end(item, missing->store, whole);

	free(item);
	return rc;
}

struct transfer_queue *missing_transfers(struct missing *missing)
{
	missing->queue = (struct transfer_queue){
		.next = next_transfer,
		.put = put_bytes,
		.confirm = missing_item_confirm,
		.end = end_transfer,
	};
	missing->scan_rc = cs_scan_all(&missing->scan, missing->index);
	return &missing->queue;
}

/* Returns whether the source lets a part of the file be checked against the listed version. */
static bool may_have_parts(const struct cs_index *index, const struct cs_entry *entry)
{
	char shard_path[PATH_MAX];
	struct cs_shard shard = { .file = *entry };

	if (entry->shard && cs_shard_find(index, entry->shard, &shard, shard_path) != 0)
		return false;
	return !cs_entry_has_digest(&shard.file);
}

/* Takes the draft that the last transfer has left, or begins one. */
static int take_file(struct missing_part *part, const struct cs_entry *entry,
		     struct ingest_file *out)
{
	int rc;

	if (!part->file.draft)
		return ingest_begin_part(part->store, out, entry, entry->size);
	rc = draft_extend_part(part->file.draft);
	if (rc < 0)
		return rc;
	*out = part->file;
	part->file.draft = NULL;
	while (part->resume_at < entry->size && !draft_lacks(out->draft, part->resume_at))
		part->resume_at += CS_SPAN_SIZE;
	return 0;
}

static int next_part(struct transfer_queue *queue, struct transfer **out)
{
	struct missing_part *part = (struct missing_part *)queue;
	struct missing_item *item;
	struct ingest_file file;
	struct cs_entry entry;
	char path[PATH_MAX];
	int rc;

	if (part->is_started)
		return 0;
	part->is_started = true;
	rc = cs_index_at(part->index, part->position, &entry, path);
	if (rc != 0 || !may_have_parts(part->index, &entry))
		return rc;
	rc = take_file(part, &entry, &file);
	if (rc == INGEST_NO_ROOM) {
		part->outcome = MISSING_PART_REFUSED;
		return 0;
	}
	if (rc == 0)
		rc = open_item(&item, sizeof(*item), part->index, &file, path, part->resume_at,
			       part->store);
	if (rc != 0)
		return rc;
	*out = &item->transfer;
	return TRANSFERS_READY;
}

static int put_part(struct transfer_queue *queue, struct transfer *transfer, uint64_t at,
		    const char *data, size_t length)
{
	(void)queue;
	return draft_put(((struct missing_item *)transfer)->file.draft, at, data, length);
}

static int end_part(struct transfer_queue *queue, struct transfer *transfer, bool whole)
{
	struct missing_part *part = (struct missing_part *)queue;
	struct missing_item *item = (struct missing_item *)transfer;
	const struct cs_draft_state state = draft_state(item->file.draft);
	const bool is_partial = state.lacking > 0;
	int rc = 0;

	if (transfer->error == SOURCE_ONLY_WHOLE ||
	    (is_partial && state.seen == CS_SEEN_UNVERSIONED))
		part->outcome = MISSING_PART_REFUSED;
	else if (whole && is_partial)
		part->outcome = MISSING_PART_STORED;
	if (part->outcome == MISSING_PART_STORED) {
		part->file = item->file;
		cs_id_set_release(&item->spans);
	} else {
		rc = missing_item_end(item, part->store, whole);
	}
	free(item);
	return rc;
}

struct transfer_queue *missing_part_transfer(struct missing_part *part)
{
	part->queue = (struct transfer_queue){
		.next = next_part,
		.put = put_part,
		.confirm = missing_item_confirm,
		.end = end_part,
	};
	part->outcome = MISSING_PART_DONE;
	part->is_started = false;
	return &part->queue;
}

int missing_part_end(struct missing_part *part)
{
	return part->file.draft ? ingest_end(part->store, &part->file, true) : 0;
}
