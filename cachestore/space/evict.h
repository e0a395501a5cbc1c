/*
 * Takes space back from datasets that the caller is not filling. Readers may run throughout, and
 * are told to look at the cache again. All of this works on a disk that has no free space.
 */
#ifndef CACHESTORE_SPACE_EVICT_H
#define CACHESTORE_SPACE_EVICT_H

#include "cachestore/host/read/dataset.h"
#include "cachestore/space/quota.h"

/* The caller of these two holds the write lock of the dataset of that name. */

/* Frees that many of its cached bytes, as cs_trim() does. With 0, frees only what is of no use. */
int cs_evict(const struct cs_cache *cache, const char *name, uint64_t bytes);
/* Removes the dataset, or whatever is left of it. */
int cs_evict_dataset(const struct cs_cache *cache, const char *name);

/*
 * The rest take the write locks themselves. They pass over a dataset that is being filled, is
 * pinned or is in use, and over one that has lost a file whose locks would show that.
 */

struct cs_eviction;

/* Is called for each dataset that gave up any bytes, or failed to with the error `rc`. */
typedef void cs_eviction_fn(struct cs_eviction *eviction, const char *prefix, uint64_t bytes,
			    int rc);

struct cs_eviction {
	uint64_t bytes;	      /* how much to free, or CS_TRIM_ALL */
	double idle_seconds;  /* a dataset that was used or filled more recently is left alone */
	const char *except;   /* the name of a dataset to leave alone, or NULL */
	cs_eviction_fn *done; /* may be NULL */
	uint64_t freed;	      /* each call adds to this */
};

/* Evicts from datasets until `bytes` are free, starting with the one that has been idle longest. */
int cs_evict_idle(const struct cs_cache *cache, struct cs_eviction *eviction);
/*
 * Evicts in the same way until the quota's dataset could grow by `wanted`, or no more may go.
 * Returns the bytes that were freed. `done` may be NULL.
 */
uint64_t cs_evict_others(const struct cs_quota *quota, uint64_t wanted, cs_eviction_fn *done);
/*
 * Removes what killed processes, ended pins and changed sources have left behind. Of `eviction`, it
 * uses only `done` and `freed`.
 */
int cs_evict_garbage(const struct cs_cache *cache, struct cs_eviction *eviction);

#endif
