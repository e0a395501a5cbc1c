/* Fills a new catalog with datasets. Only catalog.c calls these functions, and with the lock. */
#ifndef SHIM_DATASET_CATALOG_SCAN_H
#define SHIM_DATASET_CATALOG_SCAN_H

#include "shim/dataset/catalog.h"

struct catalog_scan {
	struct catalog *catalog;   /* the new catalog, which no other thread can see yet */
	const struct catalog *old; /* the catalog that it is to replace, or NULL */
	int cache_error;	   /* if this is not 0, each dataset fails with it */
	bool follows_fill;	   /* a fill may have repaired what failed in the old catalog */
	unsigned kinds;		   /* the result: the CATALOG_HAS_ flags of the datasets added */
};

/* Adds each dataset that is in the cache. */
int catalog_scan_cache(struct catalog_scan *scan);
/*
 * Then adds the datasets that the job relies on, but that the cache no longer has. Their names must
 * give an error, or the job would take a lost dataset for an empty one.
 */
int catalog_scan_absent(struct catalog_scan *scan);

#endif
