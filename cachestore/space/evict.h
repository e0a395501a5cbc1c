/* Takes space back from whole datasets. Readers may run throughout, and are told. */
#ifndef CACHESTORE_SPACE_EVICT_H
#define CACHESTORE_SPACE_EVICT_H

#include "cachestore/host/read/dataset.h"

/* The caller of these holds the lease of the dataset of that name. */

/* Frees that many of its cached bytes, as cs_trim() does. With 0, just what is of no use. */
int cs_evict(const struct cs_cache *cache, const char *name, uint64_t bytes);
/* Removes it, or whatever is left of it. */
int cs_evict_dataset(const struct cs_cache *cache, const char *name);

/*
 * These take leases themselves. They pass over a dataset that is being filled, is pinned or is in
 * use, and one that has lost a file whose locks would show that.
 */

struct cs_eviction {
	uint64_t bytes;	     /* to free, or CS_TRIM_ALL */
	double idle_seconds; /* since a dataset's last use or fill, at least */
	const char *except;  /* a name, or NULL */
	/* Told of each dataset that gave up anything, or failed to. May be NULL. */
	void (*done)(struct cs_eviction *eviction, const char *prefix, uint64_t bytes, int rc);
	uint64_t freed;
};

/* Evicts from the datasets that have been idle longest. */
int cs_evict_idle(const struct cs_cache *cache, struct cs_eviction *eviction);
/* Removes what killed processes, ended pins and changed sources have left. Takes only `done`. */
int cs_evict_garbage(const struct cs_cache *cache, struct cs_eviction *eviction);

#endif
