/* Reference counts on objects whose memory is never unmapped. */
#ifndef CACHESTORE_HOST_BASE_REFCOUNT_H
#define CACHESTORE_HOST_BASE_REFCOUNT_H

#include <stdatomic.h>
#include <stdbool.h>

/* Takes a reference on such an object, unless its last one has gone. */
static inline bool cs_try_ref(atomic_uint *refs)
{
	unsigned seen = atomic_load_explicit(refs, memory_order_relaxed);

	while (seen > 0)
		if (atomic_compare_exchange_weak(refs, &seen, seen + 1))
			return true;
	return false;
}

#endif
