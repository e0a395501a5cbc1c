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

enum pool_id {
	POOL_FILE,
	POOL_HOLD,
	POOL_MAILBOX,
	POOL_PLACE,
	POOL_VIEW,
	POOL_TEXT,
	POOL_COUNT
};

/* `size` is the same at each call. An object is zeroed the first time, and else as it was left. */
void *pool_get(enum pool_id id, size_t size);
/* Accepts NULL. */
void pool_put(enum pool_id id, void *object);

/* Buffers for two paths or a line of /proc, which are too big for a signal handler's stack. */
#define POOL_TEXT_SIZE CS_LINE_MAX

static inline char *pool_get_text(void)
{
	return pool_get(POOL_TEXT, POOL_TEXT_SIZE);
}

static inline void pool_put_text(char *text)
{
	pool_put(POOL_TEXT, text);
}

#endif
