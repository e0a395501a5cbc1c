/*
 * Sizes the window, and remembers which files went into which of its packs, so that it can drop a
 * pack without a pass over the index.
 */
#include "cachestore/space/window.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/param.h>
#include <unistd.h>

#include "cachestore/space/drop.h"
#include "cachestore/write/pack_writer.h"

/* The window takes at most this fraction of the dataset's space, and of the machine's memory. */
#define SIZE_DIVISOR 4
/* The space that is set aside holds one window ahead of the job, and up to one behind it. */
#define WINDOWS_SET_ASIDE 2
#define PACKS_PER_WINDOW 4
/* Besides the packs of those windows, two more are being written. */
#define PACKS_OVERHEAD ((WINDOWS_SET_ASIDE * PACKS_PER_WINDOW + 2) * CS_FILE_OVERHEAD)

/* What is dropped at once: one pack, or one large file. */
struct cs_window_batch {
	uint32_t pack;
	uint64_t *ids;
	size_t count, capacity;
	size_t first_position, last_position;
	uint64_t bytes, cost;
	TAILQ_ENTRY(cs_window_batch) link;
};

static uint64_t space_to_set_aside(const struct cs_window *window)
{
	return WINDOWS_SET_ASIDE * window->size + PACKS_OVERHEAD;
}

static uint64_t pack_size(const struct cs_window *window)
{
	return window->size / PACKS_PER_WINDOW + 1;
}

int cs_window_open(struct cs_window *window, struct cs_space *space, uint64_t wanted_size,
		   uint64_t missing_cost)
{
	const uint64_t memory = (uint64_t)sysconf(_SC_PHYS_PAGES) * getpagesize();
	const int64_t left = cs_quota_left(&space->quota);
	const int64_t capacity = left + (int64_t)space->inventory.cached_cost;

	*window = (struct cs_window){
		.size = MIN(wanted_size, memory / SIZE_DIVISOR),
		.slots = &space->slots,
		.quota = &space->quota,
		.must_recycle = missing_cost > 0 && left < (int64_t)missing_cost,
	};
	TAILQ_INIT(&window->batches);
	if (!window->must_recycle)
		return 0;
	cs_quota_note_refusal(window->quota);
	window->size = MIN(window->size, (uint64_t)MAX(capacity, 0) / SIZE_DIVISOR);
	return cs_space_drop_for(space, space_to_set_aside(window), NULL);
}

static void free_batch(struct cs_window_batch *batch)
{
	free(batch->ids);
	free(batch);
}

void cs_window_close(struct cs_window *window)
{
	struct cs_window_batch *batch = TAILQ_FIRST(&window->batches);

	while (batch) {
		struct cs_window_batch *next = TAILQ_NEXT(batch, link);

		free_batch(batch);
		batch = next;
	}
}

bool cs_window_is_too_small_for(const struct cs_window *window, uint64_t cost)
{
	return window->must_recycle && cost > WINDOWS_SET_ASIDE * window->size;
}

/* Returns the batch of a pack, or NULL. A large file never shares its batch. */
static struct cs_window_batch *find_batch(const struct cs_window *window, uint32_t pack)
{
	struct cs_window_batch *batch = TAILQ_LAST(&window->batches, cs_window_batches);

	if (pack == CS_PACK_LARGE)
		return NULL;
	while (batch && batch->pack != pack)
		batch = TAILQ_PREV(batch, cs_window_batches, link);
	return batch;
}

static int append_id(struct cs_window_batch *batch, uint64_t id)
{
	if (batch->count == batch->capacity) {
		const size_t capacity = MAX(2 * batch->capacity, 1);
		uint64_t *ids = reallocarray(batch->ids, capacity, sizeof(*ids));

		if (!ids)
			return -ENOMEM;
		batch->ids = ids;
		batch->capacity = capacity;
	}
	batch->ids[batch->count++] = id;
	return 0;
}

int cs_window_add(struct cs_window *window, const struct cs_entry *entry, uint32_t pack,
		  uint64_t holes, size_t position)
{
	struct cs_window_batch *batch;
	int rc;

	if (!window->is_recycling)
		return 0;
	batch = find_batch(window, pack);
	if (!batch) {
		batch = malloc(sizeof(*batch));
		if (!batch)
			return -ENOMEM;
		*batch = (struct cs_window_batch){ .pack = pack, .first_position = position };
		TAILQ_INSERT_TAIL(&window->batches, batch, link);
	}
	rc = append_id(batch, entry->id);
	if (rc < 0)
		return rc;
	batch->first_position = MIN(batch->first_position, position);
	batch->last_position = MAX(batch->last_position, position);
	batch->bytes += entry->size;
	batch->cost += cs_file_cost(entry->size) - holes;
	return 0;
}

static bool is_committed(const struct cs_window *window, const struct cs_window_batch *batch)
{
	struct cs_slot slot;

	if (batch->pack != CS_PACK_LARGE)
		return !window->writer.is_writing(window->writer.arg, batch->pack);
	/* A large file reaches its slot only once it has been synced. */
	return batch->count > 0 && cs_slots_get(window->slots, batch->ids[0], &slot) == 0 &&
	       slot.pack == CS_PACK_LARGE;
}

/*
 * Returns a batch that has nothing for the positions from `first` up to `end`, or NULL. It prefers
 * the oldest that is committed, and failing that takes a pack that is still open.
 */
static struct cs_window_batch *find_unneeded(const struct cs_window *window, size_t first,
					     size_t end)
{
	struct cs_window_batch *open_pack = NULL;

	for (struct cs_window_batch *batch = TAILQ_FIRST(&window->batches); batch;
	     batch = TAILQ_NEXT(batch, link)) {
		/* The analyzer cannot follow TAILQ_REMOVE. NOLINTNEXTLINE(*-unix.Malloc) */
		if (batch->last_position >= first && batch->first_position < end)
			continue;
		if (is_committed(window, batch))
			return batch;
		if (batch->pack != CS_PACK_LARGE)
			open_pack = batch;
	}
	return open_pack;
}

static int end_packs(const struct cs_window *window)
{
	return window->writer.end_packs(window->writer.arg, pack_size(window));
}

static int drop_batch(struct cs_window *window, struct cs_window_batch *batch)
{
	int rc;

	/* A pack ends by itself only when the next file comes, which may have no room. */
	if (!is_committed(window, batch)) {
		rc = end_packs(window);
		if (rc < 0)
			return rc;
	}
	/* The slots are not synced, since that would write a page for each file. */
	if (batch->pack == CS_PACK_LARGE)
		rc = window->writer.drop_large(window->writer.arg, batch->ids[0]);
	else
		rc = cs_drop_pack(window->slots, batch->pack, batch->ids, batch->count);
	cs_quota_release(window->quota, (int64_t)batch->cost);
	window->writer.dropped(window->writer.arg, batch->ids, batch->count, batch->bytes);
	TAILQ_REMOVE(&window->batches, batch, link);
	free_batch(batch);
	return rc;
}

/* The packs that are open hold files that are kept for good, so they end here. */
static int start_recycling(struct cs_window *window)
{
	window->is_recycling = true;
	cs_quota_overdraw(window->quota, PACKS_OVERHEAD);
	return end_packs(window);
}

int cs_window_make_room(struct cs_window *window, uint64_t cost, size_t first, size_t end)
{
	const uint64_t set_aside = window->must_recycle ? space_to_set_aside(window) : 0;
	int rc = 0;

	if (!window->is_recycling && cs_quota_left(window->quota) < (int64_t)(cost + set_aside))
		rc = start_recycling(window);
	while (rc == 0 && cs_quota_left(window->quota) < (int64_t)cost) {
		struct cs_window_batch *batch = find_unneeded(window, first, end);

		if (!batch)
			break;
		rc = drop_batch(window, batch);
	}
	return rc;
}
