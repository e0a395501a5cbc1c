/*
 * Memory for the shim's objects, without malloc and without a lock.
 *
 * An object's memory is never unmapped or given to another pool, so a thread that has lost a race
 * may still look at its reference count.
 */
#ifndef SHIM_BASE_SLAB_H
#define SHIM_BASE_SLAB_H

#include <limits.h>

#include "cachestore/host/base/lines.h"
#include "shim/base/shim.h"

enum slab_id {
	SLAB_FILE,
	SLAB_CACHE_LOCK,
	SLAB_MAILBOX,
	SLAB_LOOKUP,
	SLAB_CATALOG,
	SLAB_TEXT,
	SLAB_COUNT
};

/* `size` is the same at each call. An object is zeroed the first time, and else as it was left. */
void *slab_get(enum slab_id id, size_t size);
/* Accepts NULL. */
void slab_put(enum slab_id id, void *object);

/* Buffers for two paths or a line of /proc, which are too big for a signal handler's stack. */
#define SLAB_TEXT_SIZE CS_LINE_MAX

static inline char *slab_get_text(void)
{
	return slab_get(SLAB_TEXT, SLAB_TEXT_SIZE);
}

static inline void slab_put_text(char *text)
{
	slab_put(SLAB_TEXT, text);
}

#endif
