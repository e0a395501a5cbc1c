#include "shim/base/slab.h"

#include <sys/param.h>

#include "cachestore/host/base/sys.h"

#define CHUNK_SIZE 4096 /* each page that is touched adds to a process's start */
#define CACHE_LINE 64

/* Every item of a pool is on one list for good, used or not. So there is no ABA problem. */
struct item {
	struct item *next;
	atomic_bool used;
	_Alignas(16) char object[];
};

static struct item *_Atomic heads[SLAB_COUNT];
/* Where this thread starts to search, so that threads mostly keep to their own items. */
static _Thread_local struct item *_Atomic hints[SLAB_COUNT];

static struct item *take_unused(struct item *from, const struct item *until)
{
	for (struct item *item = from; item != until; item = item->next)
		if (!atomic_load_explicit(&item->used, memory_order_relaxed) &&
		    !atomic_exchange(&item->used, true))
			return item;
	return NULL;
}

/* Adds a chunk of items, and claims the first. */
static struct item *grow(enum slab_id id, size_t size)
{
	const size_t stride = roundup(sizeof(struct item) + size, CACHE_LINE);
	const size_t count = MAX(CHUNK_SIZE / stride, 1);
	struct item *first = sys_allocate(count * stride), *last = first;

	if (!first)
		return NULL;
	for (size_t i = 1; i < count; i++)
		last = last->next = (struct item *)((char *)last + stride);
	first->used = true;
	last->next = heads[id];
	while (!atomic_compare_exchange_weak(&heads[id], &last->next, first))
		continue;
	return first;
}

void *slab_get(enum slab_id id, size_t size)
{
	struct item *hint = atomic_load_explicit(&hints[id], memory_order_relaxed);
	struct item *item = take_unused(hint, NULL) ?: take_unused(heads[id], hint) ?: grow(id, size);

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
