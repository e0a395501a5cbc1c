/*
 * An external merge sort.
 *
 * Items collect in one block of memory, the arena. Each time the arena fills up, its items are
 * sorted and appended to the spill file, where they form one run. A read then merges the runs
 * through a heap. If the arena never fills up, there is no file, and reads come from the arena.
 */
#include "cachestore/util/sorter.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#include "cachestore/host/base/io.h"
#include "cachestore/util/fs.h"

#define RUN_BUFFER_SIZE (128 << 10)
/* This much space is sure to hold the largest item, with its lengths, padding and pointer. */
#define ITEM_SPACE_MAX (2 * (size_t)CS_SORTER_ITEM_MAX)

/* An item has this layout both in the arena and in the spill file. */
struct item {
	uint16_t key_length, value_length;
	char bytes[]; /* the key, and then the value */
};

/* A range of the spill file whose items are sorted. It is written and read through a buffer. */
struct run {
	uint64_t start, end;
	char *buffer;
	uint64_t buffer_offset; /* the offset in the file of the buffer's first byte */
	size_t buffer_length;
	size_t item_offset; /* the offset in the buffer of the run's current item */
};

struct cs_sorter {
	char dir[CS_PATH_MAX];
	bool is_sealed; /* reading has started, so no more items can be added */

	/* Items grow from the start of the arena, and pointers to them grow from its end. */
	char *arena;
	size_t capacity;
	size_t item_bytes, item_count;
	size_t next_item; /* the next pointer to read, if nothing was spilled */

	int spill_fd; /* -1 until the first run is written */
	uint64_t spill_size;
	struct run *runs;
	size_t run_count;

	/* The runs that have items left, as a min-heap on the keys of their current items. */
	struct run **heap;
	size_t heap_count;
	bool top_was_returned; /* the caller has had the current item of heap[0] */
};

static size_t item_size(const struct item *item)
{
	return roundup(sizeof(*item) + item->key_length + item->value_length,
		       _Alignof(struct item));
}

static struct cs_bytes key_of(const struct item *item)
{
	return (struct cs_bytes){ .data = item->bytes, .length = item->key_length };
}

static struct cs_bytes value_of(const struct item *item)
{
	return (struct cs_bytes){ .data = item->bytes + item->key_length,
				  .length = item->value_length };
}

/* Returns the array of pointers at the arena's end. Until it is sorted, the newest is first. */
static const struct item **item_pointers(const struct cs_sorter *sorter)
{
	const struct item **end = (void *)(sorter->arena + sorter->capacity);

	return end - sorter->item_count;
}

int cs_sorter_open(struct cs_sorter **out, const char *dir, size_t memory)
{
	struct cs_sorter *sorter = calloc(1, sizeof(*sorter));

	if (!sorter)
		return -ENOMEM;
	cs_path(sorter->dir, "%s", dir);
	sorter->spill_fd = -1;
	sorter->capacity = roundup(MAX(memory, ITEM_SPACE_MAX), sizeof(void *));
	sorter->arena = malloc(sorter->capacity);
	if (!sorter->arena) {
		free(sorter);
		return -ENOMEM;
	}
	*out = sorter;
	return 0;
}

void cs_sorter_close(struct cs_sorter *sorter)
{
	if (!sorter)
		return;
	if (sorter->spill_fd >= 0)
		close(sorter->spill_fd);
	for (size_t i = 0; i < sorter->run_count; i++)
		free(sorter->runs[i].buffer);
	free(sorter->runs);
	free(sorter->heap);
	free(sorter->arena);
	free(sorter);
}

static int compare_item_pointers(const void *a, const void *b)
{
	const struct item *const *left = a;
	const struct item *const *right = b;

	return cs_bytes_compare(key_of(*left), key_of(*right));
}

static void sort_arena(struct cs_sorter *sorter)
{
	qsort(item_pointers(sorter), sorter->item_count, sizeof(void *), compare_item_pointers);
}

/* Starts a run at the end of the spill file. Returns NULL if there is no memory. */
static struct run *add_run(struct cs_sorter *sorter)
{
	struct run *runs = reallocarray(sorter->runs, sorter->run_count + 1, sizeof(*runs));
	struct run *run;

	if (!runs)
		return NULL;
	sorter->runs = runs;
	run = &runs[sorter->run_count++];
	*run = (struct run){ .start = sorter->spill_size, .buffer = malloc(RUN_BUFFER_SIZE) };
	return run->buffer ? run : NULL;
}

static int create_spill_file(struct cs_sorter *sorter)
{
	char path[CS_PATH_MAX];

	cs_path(path, "%s/sort.XXXXXX", sorter->dir);
	sorter->spill_fd = mkostemp(path, O_CLOEXEC);
	if (sorter->spill_fd < 0)
		return -errno;
	return unlink(path) == 0 ? 0 : -errno;
}

/* Appends the arena's items to the spill file, in the order of their pointers. */
static int write_run(struct cs_sorter *sorter, struct run *run)
{
	size_t length = 0;

	for (size_t i = 0; i < sorter->item_count; i++) {
		const struct item *item = item_pointers(sorter)[i];
		const bool is_last = i + 1 == sorter->item_count;
		int rc;

		memcpy(run->buffer + length, item, item_size(item));
		length += item_size(item);
		if (!is_last && RUN_BUFFER_SIZE - length >= ITEM_SPACE_MAX)
			continue;
		rc = cs_append_at(sorter->spill_fd, run->buffer, length, sorter->spill_size);
		if (rc < 0)
			return rc;
		sorter->spill_size += length;
		length = 0;
	}
	run->end = sorter->spill_size;
	return 0;
}

/* Turns the arena's items into a new run, and empties the arena. */
static int spill_arena(struct cs_sorter *sorter)
{
	struct run *run = add_run(sorter);
	int rc;

	if (!run)
		return -ENOMEM;
	if (sorter->spill_fd < 0) {
		rc = create_spill_file(sorter);
		if (rc < 0)
			return rc;
	}
	sort_arena(sorter);
	rc = write_run(sorter, run);
	if (rc < 0)
		return rc;
	sorter->item_bytes = 0;
	sorter->item_count = 0;
	return 0;
}

static bool fits_in_arena(const struct cs_sorter *sorter, const struct item *item)
{
	const size_t pointer_bytes = (sorter->item_count + 1) * sizeof(void *);

	return sorter->item_bytes + item_size(item) + pointer_bytes <= sorter->capacity;
}

int cs_sorter_add(struct cs_sorter *sorter, struct cs_bytes key, struct cs_bytes value)
{
	const struct item head = { .key_length = key.length, .value_length = value.length };
	struct item *item;

	if (key.length + value.length > CS_SORTER_ITEM_MAX)
		return -E2BIG;
	if (!fits_in_arena(sorter, &head)) {
		const int rc = spill_arena(sorter);

		if (rc < 0)
			return rc;
	}
	item = (void *)(sorter->arena + sorter->item_bytes);
	*item = head;
	memcpy(item->bytes, key.data, key.length);
	memcpy(item->bytes + key.length, value.data, value.length);
	sorter->item_bytes += item_size(item);
	sorter->item_count++;
	item_pointers(sorter)[0] = item;
	return 0;
}

static const struct item *current_item(const struct run *run)
{
	return (const void *)(run->buffer + run->item_offset);
}

/*
 * Makes sure that the whole of the run's current item is in its buffer. Returns 1 if there is such
 * an item, 0 at the end of the run, or an error.
 */
static int load_item(struct run *run, int fd)
{
	const size_t left = run->buffer_length - run->item_offset;
	int rc;

	if (left >= sizeof(struct item) && left >= item_size(current_item(run)))
		return 1;
	run->buffer_offset += run->item_offset;
	run->buffer_length = MIN(RUN_BUFFER_SIZE, run->end - run->buffer_offset);
	run->item_offset = 0;
	rc = cs_read_at(fd, run->buffer, run->buffer_length, run->buffer_offset);
	if (rc < 0)
		return rc;
	return run->buffer_length > 0 ? 1 : 0;
}

static bool run_precedes(const struct run *a, const struct run *b)
{
	return cs_bytes_compare(key_of(current_item(a)), key_of(current_item(b))) < 0;
}

/* Moves the run at heap[parent] down until neither of its children precedes it. */
static void sift_down(struct cs_sorter *sorter, size_t parent)
{
	struct run **heap = sorter->heap;

	while (2 * parent + 1 < sorter->heap_count) {
		struct run *run = heap[parent];
		size_t child = 2 * parent + 1;

		if (child + 1 < sorter->heap_count && run_precedes(heap[child + 1], heap[child]))
			child++;
		if (!run_precedes(heap[child], run))
			break;
		heap[parent] = heap[child];
		heap[child] = run;
		parent = child;
	}
}

/* Ends the adding of items. If there are runs, the arena becomes the last one, and is freed. */
static int seal(struct cs_sorter *sorter)
{
	int rc;

	sorter->is_sealed = true;
	if (sorter->run_count == 0) {
		sort_arena(sorter);
		return 0;
	}
	rc = spill_arena(sorter);
	free(sorter->arena);
	sorter->arena = NULL;
	sorter->heap = calloc(sorter->run_count, sizeof(void *));
	return sorter->heap ? rc : -ENOMEM;
}

/* Loads the first item of each run, and puts the runs in the heap, which must be empty. */
static int build_heap(struct cs_sorter *sorter)
{
	for (size_t i = 0; i < sorter->run_count; i++) {
		struct run *run = &sorter->runs[i];
		int rc;

		run->buffer_offset = run->start;
		run->buffer_length = 0;
		run->item_offset = 0;
		rc = load_item(run, sorter->spill_fd);
		if (rc < 0)
			return rc;
		if (rc > 0)
			sorter->heap[sorter->heap_count++] = run;
	}
	for (size_t i = sorter->heap_count / 2; i > 0; i--)
		sift_down(sorter, i - 1);
	return 0;
}

int cs_sorter_rewind(struct cs_sorter *sorter)
{
	sorter->next_item = 0;
	sorter->heap_count = 0;
	sorter->top_was_returned = false;
	if (!sorter->is_sealed) {
		const int rc = seal(sorter);

		if (rc < 0)
			return rc;
	}
	return build_heap(sorter);
}

/* Moves the run at the top of the heap on to its next item, and restores the heap. */
static int advance_top_run(struct cs_sorter *sorter)
{
	struct run *top = sorter->heap[0];
	int rc;

	top->item_offset += item_size(current_item(top));
	rc = load_item(top, sorter->spill_fd);
	if (rc < 0)
		return rc;
	if (rc == 0) {
		sorter->heap_count--;
		sorter->heap[0] = sorter->heap[sorter->heap_count];
	}
	sift_down(sorter, 0);
	return 0;
}

/*
 * Sets *out to the next item of the merged runs, or to NULL at the end. The caller reads an item in
 * its run's buffer, so that run moves on only in the call after the one that returned the item.
 */
static int next_merged_item(struct cs_sorter *sorter, const struct item **out)
{
	if (sorter->top_was_returned && sorter->heap_count > 0) {
		const int rc = advance_top_run(sorter);

		if (rc < 0)
			return rc;
	}
	sorter->top_was_returned = true;
	*out = sorter->heap_count > 0 ? current_item(sorter->heap[0]) : NULL;
	return 0;
}

int cs_sorter_next(struct cs_sorter *sorter, struct cs_bytes *key, struct cs_bytes *value)
{
	const struct item *item = NULL;
	int rc = 0;

	if (sorter->run_count > 0)
		rc = next_merged_item(sorter, &item);
	else if (sorter->next_item < sorter->item_count)
		item = item_pointers(sorter)[sorter->next_item++];
	if (!item)
		return rc;
	*key = key_of(item);
	*value = value_of(item);
	return 1;
}
