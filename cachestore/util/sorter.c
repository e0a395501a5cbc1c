#include "cachestore/util/sorter.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#include "cachestore/host/base/io.h"
#include "cachestore/util/fs.h"

#define RUN_BUFFER (128 << 10)

struct item {
	uint16_t key_length, value_length;
	char bytes[];
};

/* A sorted stretch of the spill file, and a window on it. */
struct run {
	uint64_t start, end;
	uint64_t window_offset; /* in the file */
	size_t window_length;
	size_t at; /* the current item's place in the window */
	char *window;
};

struct cs_sorter {
	char dir[CS_PATH_MAX];

	/* Items grow from the arena's start, and pointers to them from its end. */
	char *arena;
	size_t capacity, used, count;
	bool sealed;
	size_t position; /* when reading, if nothing was spilled */

	int spill;
	uint64_t spilled;
	struct run *runs;
	size_t run_count;
	struct run **heap;
	size_t heap_count;
	bool top_was_returned;
};

static size_t item_size(const struct item *item)
{
	return roundup(sizeof(*item) + item->key_length + item->value_length,
		       _Alignof(struct item));
}

static struct cs_bytes key_of(const struct item *item)
{
	return (struct cs_bytes){ item->bytes, item->key_length };
}

static const struct item **pointers(const struct cs_sorter *sorter)
{
	return (const struct item **)(void *)(sorter->arena + sorter->capacity) - sorter->count;
}

int cs_sorter_open(struct cs_sorter **out, const char *dir, size_t memory)
{
	struct cs_sorter *sorter = calloc(1, sizeof(*sorter));

	if (!sorter)
		return -ENOMEM;
	cs_path(sorter->dir, "%s", dir);
	sorter->spill = -1;
	sorter->capacity = roundup(MAX(memory, 2 * (size_t)CS_SORTER_ITEM_MAX), sizeof(void *));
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
	if (sorter->spill >= 0)
		close(sorter->spill);
	for (size_t i = 0; i < sorter->run_count; i++)
		free(sorter->runs[i].window);
	free(sorter->runs);
	free(sorter->heap);
	free(sorter->arena);
	free(sorter);
}

static int compare_pointers(const void *a, const void *b)
{
	return cs_bytes_compare(key_of(*(const struct item *const *)a),
				key_of(*(const struct item *const *)b));
}

static void sort_arena(struct cs_sorter *sorter)
{
	qsort(pointers(sorter), sorter->count, sizeof(void *), compare_pointers);
}

static struct run *add_run(struct cs_sorter *sorter)
{
	struct run *runs = reallocarray(sorter->runs, sorter->run_count + 1, sizeof(*runs));

	if (!runs)
		return NULL;
	sorter->runs = runs;
	runs += sorter->run_count++;
	*runs = (struct run){ .start = sorter->spilled, .window = malloc(RUN_BUFFER) };
	return runs->window ? runs : NULL;
}

static int spill_arena(struct cs_sorter *sorter)
{
	struct run *run = add_run(sorter);
	char path[CS_PATH_MAX];
	size_t length = 0;

	if (!run)
		return -ENOMEM;
	if (sorter->spill < 0) {
		sorter->spill = mkostemp(cs_path(path, "%s/sort.XXXXXX", sorter->dir), O_CLOEXEC);
		if (sorter->spill < 0 || unlink(path) != 0)
			return -errno;
	}
	sort_arena(sorter);
	for (size_t i = 0; i < sorter->count; i++) {
		const struct item *item = pointers(sorter)[i];

		memcpy(run->window + length, item, item_size(item));
		length += item_size(item);
		if (i + 1 == sorter->count ||
		    RUN_BUFFER - length < 2 * (size_t)CS_SORTER_ITEM_MAX) {
			int rc = cs_append_at(sorter->spill, run->window, length, sorter->spilled);

			if (rc < 0)
				return rc;
			sorter->spilled += length;
			length = 0;
		}
	}
	run->end = sorter->spilled;
	sorter->used = sorter->count = 0;
	return 0;
}

int cs_sorter_add(struct cs_sorter *sorter, struct cs_bytes key, struct cs_bytes value)
{
	const struct item head = { key.length, value.length };
	struct item *item;

	if (key.length + value.length > CS_SORTER_ITEM_MAX)
		return -E2BIG;
	if (sorter->used + item_size(&head) + (sorter->count + 1) * sizeof(void *) >
	    sorter->capacity) {
		int rc = spill_arena(sorter);

		if (rc < 0)
			return rc;
	}
	item = (void *)(sorter->arena + sorter->used);
	*item = head;
	memcpy(mempcpy(item->bytes, key.data, key.length), value.data, value.length);
	sorter->used += item_size(item);
	sorter->count++;
	pointers(sorter)[0] = item;
	return 0;
}

static const struct item *current(const struct run *run)
{
	return (const void *)(run->window + run->at);
}

/* Makes the window hold the whole current item. Returns 0 at the run's end. */
static int load_window(struct run *run, int fd)
{
	size_t left = run->window_length - run->at;
	int rc;

	if (left >= sizeof(struct item) && left >= item_size(current(run)))
		return 1;
	run->window_offset += run->at;
	run->window_length = MIN(RUN_BUFFER, run->end - run->window_offset);
	run->at = 0;
	rc = cs_read_at(fd, run->window, run->window_length, run->window_offset);
	return rc < 0 ? rc : run->window_length > 0;
}

static bool run_precedes(const struct run *a, const struct run *b)
{
	return cs_bytes_compare(key_of(current(a)), key_of(current(b))) < 0;
}

static void sift_down(struct cs_sorter *sorter, size_t at)
{
	struct run **heap = sorter->heap;

	for (size_t child; (child = 2 * at + 1) < sorter->heap_count; at = child) {
		struct run *parent = heap[at];

		if (child + 1 < sorter->heap_count && run_precedes(heap[child + 1], heap[child]))
			child++;
		if (!run_precedes(heap[child], parent))
			break;
		heap[at] = heap[child];
		heap[child] = parent;
	}
}

static int seal(struct cs_sorter *sorter)
{
	int rc;

	sorter->sealed = true;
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

int cs_sorter_rewind(struct cs_sorter *sorter)
{
	int rc = sorter->sealed ? 0 : seal(sorter);

	sorter->position = sorter->heap_count = 0;
	sorter->top_was_returned = false;
	for (size_t i = 0; rc >= 0 && i < sorter->run_count; i++) {
		struct run *run = &sorter->runs[i];

		run->window_offset = run->start;
		run->window_length = run->at = 0;
		rc = load_window(run, sorter->spill);
		if (rc > 0)
			sorter->heap[sorter->heap_count++] = run;
	}
	for (size_t i = sorter->heap_count / 2; i-- > 0;)
		sift_down(sorter, i);
	return MIN(rc, 0);
}

static int next_merged(struct cs_sorter *sorter, const struct item **out)
{
	if (sorter->top_was_returned && sorter->heap_count > 0) {
		struct run *top = sorter->heap[0];
		int rc;

		top->at += item_size(current(top));
		rc = load_window(top, sorter->spill);
		if (rc < 0)
			return rc;
		if (rc == 0)
			sorter->heap[0] = sorter->heap[--sorter->heap_count];
		sift_down(sorter, 0);
	}
	sorter->top_was_returned = true;
	*out = sorter->heap_count > 0 ? current(sorter->heap[0]) : NULL;
	return 0;
}

int cs_sorter_next(struct cs_sorter *sorter, struct cs_bytes *key, struct cs_bytes *value)
{
	const struct item *item = NULL;
	int rc = 0;

	if (sorter->run_count > 0)
		rc = next_merged(sorter, &item);
	else if (sorter->position < sorter->count)
		item = pointers(sorter)[sorter->position++];
	if (!item)
		return rc;
	*key = key_of(item);
	*value = (struct cs_bytes){ item->bytes + item->key_length, item->value_length };
	return 1;
}
