#include "tools/prefetch/window.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/param.h>
#include <sys/queue.h>

#include "cachestore/write/large_writer.h"
#include "cachestore/write/pack_files.h"
#include "cachestore/write/pack_writer.h"
#include "cachestore/write/slot_update.h"
#include "tools/util/array.h"

#define PACKS_PER_WINDOW 4
/* Two windows' worth, and two packs that are being written. */
#define PACKS_OVERHEAD ((2 * PACKS_PER_WINDOW + 2) * CS_FILE_OVERHEAD)

/* One pack, or one large file. */
struct window_batch {
	uint32_t pack;
	uint64_t *ids;
	size_t count;
	size_t first_place, last_place;
	uint64_t bytes, cost;
	TAILQ_ENTRY(window_batch) link;
};

uint64_t window_size(uint64_t window)
{
	return 2 * window + PACKS_OVERHEAD;
}

void window_init(struct window *ring)
{
	ring->turning = false;
	TAILQ_INIT(&ring->batches);
}

static void batch_free(struct window_batch *batch)
{
	free(batch->ids);
	free(batch);
}

void window_release(struct window *ring)
{
	for (struct window_batch *batch = TAILQ_FIRST(&ring->batches), *next; batch; batch = next) {
		next = TAILQ_NEXT(batch, link);
		batch_free(batch);
	}
}

int window_start_turning(struct window *ring, uint64_t window)
{
	ring->turning = true;
	ring->pack_size = window / PACKS_PER_WINDOW + 1;
	cs_quota_release(ring->room, -PACKS_OVERHEAD);
	return ingest_commit(ring->store, ring->pack_size);
}

static struct window_batch *batch_for(struct window *ring, uint32_t pack, size_t place)
{
	struct window_batch *batch =
		pack == CS_PACK_LARGE ? NULL : TAILQ_LAST(&ring->batches, window_batches);

	for (; batch; batch = TAILQ_PREV(batch, window_batches, link))
		if (batch->pack == pack)
			return batch;
	batch = malloc(sizeof(*batch));
	if (!batch)
		return NULL;
	*batch = (struct window_batch){ pack, .first_place = place };
	TAILQ_INSERT_TAIL(&ring->batches, batch, link);
	return batch;
}

int window_note(struct window *ring, const struct ingest_file *file, size_t place)
{
	struct window_batch *batch;

	if (!ring->turning)
		return 0;
	batch = batch_for(ring, file->pack, place);
	if (!batch || !array_append(batch->ids, batch->count, file->entry.id))
		return -ENOMEM;
	batch->first_place = MIN(batch->first_place, place);
	batch->last_place = MAX(batch->last_place, place);
	batch->bytes += file->entry.size;
	batch->cost += cs_file_cost(file->entry.size);
	return 0;
}

static bool is_committed(const struct window *ring, const struct window_batch *batch)
{
	struct cs_slot slot;

	if (batch->pack != CS_PACK_LARGE)
		return !ingest_is_writing(ring->store, batch->pack);
	return batch->count > 0 && cs_slots_get(ring->slots, batch->ids[0], &slot) == 0 &&
	       slot.pack == CS_PACK_LARGE;
}

/*
 * The slots are not synced first, as they are elsewhere: that would write a page for each file. If
 * the machine crashes, some name a pack that is gone, and those files are misses.
 */
static int give_up(struct window *ring, const struct window_batch *batch)
{
	const struct cs_dataset *dataset = ring->slots->dataset;
	struct cs_slot slot;

	for (size_t i = 0; i < batch->count; i++) {
		if (cs_slots_get(ring->slots, batch->ids[i], &slot) == 0 &&
		    slot.pack == batch->pack)
			cs_slots_swap(ring->slots, batch->ids[i], slot, (struct cs_slot){ 0 });
		cs_id_set_assign(ring->ordered, batch->ids[i], false);
		ring->on_loss(batch->ids[i], ring->arg);
	}
	ingest_note_loss(ring->store, batch->count, batch->bytes);
	cs_quota_release(ring->room, (int64_t)batch->cost);
	return batch->pack == CS_PACK_LARGE ? cs_large_remove(dataset, batch->ids[0])
					    : cs_pack_remove(dataset, batch->pack);
}

/* The oldest that is committed, or failing that, a pack that is still open. */
static struct window_batch *find_spent(const struct window *ring, size_t first, size_t end)
{
	struct window_batch *open = NULL;

	for (struct window_batch *batch = TAILQ_FIRST(&ring->batches); batch;
	     batch = TAILQ_NEXT(batch, link)) {
		if (batch->last_place >= first && batch->first_place < end)
			continue;
		if (is_committed(ring, batch))
			return batch;
		if (batch->pack != CS_PACK_LARGE)
			open = batch;
	}
	return open;
}

int window_recycle(struct window *ring, size_t first, size_t end)
{
	struct window_batch *batch = find_spent(ring, first, end);
	int rc;

	if (!batch)
		return 0;
	/* A pack ends only when the next file comes, and there may be no room for that. */
	if (!is_committed(ring, batch) && (rc = ingest_commit(ring->store, ring->pack_size)) < 0)
		return rc;
	rc = give_up(ring, batch);
	TAILQ_REMOVE(&ring->batches, batch, link);
	batch_free(batch);
	return rc ?: 1;
}
