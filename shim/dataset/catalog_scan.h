#ifndef SHIM_DATASET_CATALOG_SCAN_H
#define SHIM_DATASET_CATALOG_SCAN_H

#include "shim/dataset/catalog.h"

struct catalog_scan {
	struct catalog *catalog;
	const struct catalog *old;
	unsigned kinds;
	int cache_error;
	bool follows_fill; /* which may have mended what had failed */
};

int catalog_scan_cache(struct catalog_scan *scan);
int catalog_scan_absent(struct catalog_scan *scan);

#endif
