/*
 * Reference counts for objects that are found without a lock. The memory of such an object must
 * never be unmapped, because a thread may look at its count after the last reference has gone.
 */
#ifndef CACHESTORE_HOST_BASE_REFCOUNT_H
#define CACHESTORE_HOST_BASE_REFCOUNT_H

#include <stdatomic.h>
#include <stdbool.h>

/* Takes a reference, and returns true, unless the count has already dropped to 0. */
static inline bool cs_try_ref(atomic_uint *refs)
{
	unsigned seen = atomic_load_explicit(refs, memory_order_relaxed);

	while (seen > 0)
		if (atomic_compare_exchange_weak(refs, &seen, seen + 1))
			return true;
	return false;
}

#endif
