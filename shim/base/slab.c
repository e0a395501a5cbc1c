/*
 * A slab is a linked list of items, each with a flag that says whether it is in use. To allocate is
 * to find an unused item and set its flag. Items are added at the head and are never unlinked, so
 * the list has none of the ABA problem of a lock-free free list.
 */
#include "shim/base/slab.h"

#include <sys/param.h>

#include "cachestore/host/base/sys.h"

/*
 * A slab grows by this much. It is small, since each page that is touched slows a
 * process's start.
 */
#define CHUNK_SIZE 4096
#define CACHE_LINE 64

struct item {
	struct item *next;
	atomic_bool used;
	_Alignas(16) char object[];
};

static struct item *_Atomic heads[SLAB_COUNT];
/*
 * Each thread starts its search at the item that it used last, so that threads mostly keep to their
 * own items. A hint is atomic only because a signal handler may change it.
 */
static _Thread_local struct item *_Atomic hints[SLAB_COUNT];

/*
 * Takes the first unused item from `from` up to, but not including, `until`. NULL
 * if there is none.
 */
static struct item *take_unused(struct item *from, const struct item *until)
{
	for (struct item *item = from; item != until; item = item->next) {
		/* Reading first avoids a write to the cache line of another thread's item. */
		if (atomic_load_explicit(&item->used, memory_order_relaxed))
			continue;
		if (!atomic_exchange(&item->used, true))
			return item;
	}
	return NULL;
}

/* Adds a chunk of items to the head of a slab, and returns the first of them, marked as used. */
static struct item *grow(enum slab_id id, size_t size)
{
	const size_t stride = roundup(sizeof(struct item) + size, CACHE_LINE);
	const size_t count = MAX(CHUNK_SIZE / stride, 1);
	struct item *first = sys_allocate(count * stride);
	struct item *last = first;

	if (!first)
		return NULL;
	for (size_t i = 1; i < count; i++) {
		last->next = (struct item *)((char *)last + stride);
		last = last->next;
	}
	first->used = true;
	last->next = heads[id];
	/* A failed exchange stores the new head in last->next, ready for the next attempt. */
	while (!atomic_compare_exchange_weak(&heads[id], &last->next, first))
		continue;
	return first;
}

void *slab_get(enum slab_id id, size_t size)
{
	struct item *hint = atomic_load_explicit(&hints[id], memory_order_relaxed);
	struct item *item = take_unused(hint, NULL);

	if (!item)
		item = take_unused(heads[id], hint);
	if (!item)
		item = grow(id, size);
	atomic_store_explicit(&hints[id], item, memory_order_relaxed);
	return item ? item->object : NULL;
}

void slab_put(enum slab_id id, void *object)
{
	struct item *item;

	if (!object)
		return;
	item = (struct item *)((char *)object - offsetof(struct item, object));
	atomic_store_explicit(&hints[id], item, memory_order_relaxed);
	atomic_store_explicit(&item->used, false, memory_order_release);
}
