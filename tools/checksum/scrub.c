/*
 * Makes two passes, each with its own place in the cursor.
 *
 * 1. Complete large files come first, since the kernel reads them unchecked. They are found through
 *    the slots, in the order of their ids, so that a few are soon found among many small files.
 * 2. Packed and partial files are checked by every reader anyway, so they get what is left of the
 *    budget. Only the index has their sizes, so they go in the order of their names.
 *
 * A fill runs before an epoch, which reads the whole dataset. So the budget is a fixed fraction of
 * the dataset, and adds under a hundredth to the drive's work. Its lower limit covers a small cache
 * in a few fills, and takes some tens of milliseconds. Its upper limit is reached at 1 TiB, and
 * takes a few seconds.
 */
#include "tools/checksum/scrub.h"

#include <string.h>

#include "cachestore/read/index_query.h"
#include "cachestore/space/large_usage.h"
#include "cachestore/write/scrub_cursor.h"
#include "tools/checksum/checksums.h"
#include "tools/checksum/span_check.h"

#define FILLS_PER_ROTATION 256
#define BYTES_MIN (INT64_C(64) << 20)
#define BYTES_MAX (INT64_C(4) << 30)
/* A small file costs a request to the drive whatever its size, so names have a budget too. */
#define NAMES_MIN 2048
#define NAMES_MAX 65536
#define SLOTS_MAX (1 << 20)
/* However much the first pass takes, the second gets this fraction of the budget. */
#define SECOND_PASS_DIVISOR 4

struct scrub {
	const struct cs_index *index;
	struct cs_slots slots; /* read-only */
	struct cs_disk_scrub_cursor cursor;
	struct span_check spans;
	bool has_large_files;
	int64_t bytes_left, names_left;

	struct cs_id_set *suspects;
	bool has_found;
};

static int64_t budget_for(uint64_t total, int64_t least, int64_t most)
{
	const int64_t fraction = (int64_t)howmany(total, FILLS_PER_ROTATION);

	return MIN(MAX(fraction, least), most);
}

/* Returns whether it has reached the file's end. */
static bool scrub_spans(struct scrub *scrub, struct cs_disk_scrub_place *place, bool is_partial)
{
	if (span_check_file(&scrub->spans, place, is_partial, &scrub->bytes_left)) {
		cs_id_set_assign(scrub->suspects, place->id, true);
		scrub->has_found = true;
	}
	return place->offset == 0;
}

/* Returns CS_PACK_NONE too if the slot's segment is not mapped, and cannot be. */
static uint32_t pack_of(struct scrub *scrub, uint64_t id)
{
	struct cs_slot slot;

	if (cs_slots_map(&scrub->slots, id) < 0 || cs_slots_get(&scrub->slots, id, &slot) < 0)
		return CS_PACK_NONE;
	return slot.pack;
}

/* A segment is removed once none of its ids is in use, and is then passed over at one step. */
static uint64_t id_after(const struct scrub *scrub, uint64_t id)
{
	return cs_slots_find(&scrub->slots, id) ? id + 1 : cs_fsck_segment_end(id);
}

static void scrub_complete_files(struct scrub *scrub)
{
	const uint64_t end = scrub->index->next_id;
	struct cs_disk_scrub_place *place = &scrub->cursor.complete;
	uint64_t passed = 0;

	if (place->id >= end)
		*place = (struct cs_disk_scrub_place){ 0 };
	for (int step = 0; step < SLOTS_MAX && passed < end && scrub->bytes_left > 0; step++) {
		uint64_t next;

		if (pack_of(scrub, place->id) == CS_PACK_LARGE && !scrub_spans(scrub, place, false))
			return;
		next = MIN(id_after(scrub, place->id), end);
		passed += next - place->id;
		*place = (struct cs_disk_scrub_place){ .id = next % end };
	}
}

/* Returns whether it is done with the file. */
static bool scrub_if_partial(struct scrub *scrub, uint64_t id)
{
	struct cs_disk_scrub_place *place = &scrub->cursor.partial;
	bool is_done;

	if (!scrub->has_large_files || pack_of(scrub, id) != CS_PACK_NONE)
		return true;
	if (place->id != id)
		*place = (struct cs_disk_scrub_place){ .id = id };
	is_done = scrub_spans(scrub, place, true);
	if (is_done)
		place->id = 0;
	return is_done;
}

static enum checksums_choice stop_at(struct scrub *scrub, const struct cs_scan *scan)
{
	struct cs_entry entry;

	if (cs_index_at(scrub->index, cs_scan_tell(scan), &entry, scrub->cursor.path) < 0)
		scrub->has_found = true;
	return CHECKSUMS_STOP;
}

static enum checksums_choice choose_name(const struct cs_scan *scan, void *arg)
{
	const struct cs_entry *entry = &scan->entry;
	struct scrub *scrub = arg;

	if (scrub->bytes_left <= 0 || scrub->names_left <= 0)
		return stop_at(scrub, scan);
	scrub->names_left--;
	if (!cs_entry_has_bytes(entry))
		return CHECKSUMS_SKIP;
	if (entry->size >= CS_LARGE_MIN)
		return scrub_if_partial(scrub, entry->id) ? CHECKSUMS_SKIP : stop_at(scrub, scan);
	if (pack_of(scrub, entry->id) != CS_PACK_NONE)
		scrub->bytes_left -= (int64_t)entry->size;
	return CHECKSUMS_CHECK;
}

static void scrub_names(struct scrub *scrub)
{
	char first_path[PATH_MAX];
	struct progress progress = { 0 };
	struct checksums checksums = {
		.index = scrub->index,
		.slots = &scrub->slots,
		.may_use_uring = scrub->spans.may_use_uring,
		.progress = &progress,
		.first_path = first_path,
		.choose = choose_name,
		.judges_only_bytes = true,
		.arg = scrub,
		.lost = scrub->suspects,
	};

	/* Unless the pass stops before the last name, the next one begins at the first. */
	stpcpy(first_path, scrub->cursor.path);
	scrub->cursor.path[0] = '\0';
	if (checksums_check(&checksums) < 0 || checksums.lost_cost > 0)
		scrub->has_found = true;
}

bool scrub_run(struct cs_id_set *suspects, const struct cs_dataset *dataset,
	       const struct cs_index *index, bool may_use_uring)
{
	const int64_t bytes = budget_for(index->totals.bytes, BYTES_MIN, BYTES_MAX);
	const uint64_t names = index->totals.files + index->totals.directories;
	struct scrub scrub = {
		.index = index,
		.spans = { .dataset = dataset, .may_use_uring = may_use_uring },
		.has_large_files = cs_large_usage(dataset) > 0,
		.bytes_left = bytes,
		.names_left = budget_for(names, NAMES_MIN, NAMES_MAX),
		.suspects = suspects,
	};

	if (cs_slots_open(&scrub.slots, dataset, index->next_id, false) < 0)
		return true;
	cs_scrub_cursor_read(&scrub.cursor, dataset);
	if (scrub.has_large_files)
		scrub_complete_files(&scrub);
	/* The second pass has buffers of its own, so those of the first are freed. */
	span_check_release(&scrub.spans);
	scrub.bytes_left = MAX(scrub.bytes_left, bytes / SECOND_PASS_DIVISOR);
	scrub_names(&scrub);
	cs_scrub_cursor_write(&scrub.cursor, dataset);
	span_check_release(&scrub.spans);
	cs_slots_close(&scrub.slots);
	return scrub.has_found;
}
