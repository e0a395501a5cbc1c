#include "shim/dataset/catalog_scan.h"

#include <string.h>
#include <unistd.h>

#include "cachestore/host/base/hash.h"
#include "cachestore/host/base/refcount.h"
#include "cachestore/host/runtime/prefixes.h"
#include "shim/base/critical.h"
#include "shim/base/log.h"
#include "shim/base/sigbus.h"
#include "shim/base/slab.h"
#include "shim/dataset/fault.h"
#include "shim/dataset/packs.h"
#include "shim/dataset/prefix_filter.h"
#include "shim/dataset/source_dir.h"

static struct dataset *find_by_name(const struct catalog *catalog, const char *name)
{
	struct dataset *dataset = catalog ? catalog->datasets : NULL;

	while (dataset && strcmp(dataset->stored.name, name) != 0)
		dataset = dataset->next;
	return dataset;
}

/* Takes NULL for a dataset that there was no memory for. */
static int add_to_catalog(struct catalog_scan *scan, struct dataset *dataset)
{
	if (!dataset)
		return -ENOMEM;
	dataset->next = scan->catalog->datasets;
	scan->catalog->datasets = dataset;
	scan->kinds |= catalog_kind_of(dataset);
	prefix_filter_add(dataset->prefix);
	return 0;
}

static int open_and_add(const char *name, void *arg)
{
	struct catalog_scan *scan = arg;
	const struct dataset *old = find_by_name(scan->old, name);
	struct dataset *dataset;
	int rc = dataset_open(&dataset, name, scan->cache_error);

	if (!dataset)
		return rc;
	/* Its header has become unreadable, but the old one still tells where the source is. */
	if (!dataset->source && old && old->source) {
		rc = dataset->state;
		dataset_close(dataset);
		return add_to_catalog(scan, dataset_open_removed(old, rc));
	}
	if (old && !scan->follows_fill)
		dataset_inherit_losses(dataset, old);
	add_to_catalog(scan, dataset);
	if (old && old->used)
		dataset_lock_in_use(dataset);
	log_debug("dataset '%s': %s", dataset->prefix, dataset->in_place ? "in place" : "mapped");
	return 0;
}

static bool overlaps(const struct catalog *catalog, const char *prefix)
{
	return catalog_find_dataset(catalog, prefix) ||
	       catalog_has_below(catalog, prefix, strlen(prefix),
				 CATALOG_HAS_IN_PLACE | CATALOG_HAS_MAPPED);
}

/* In place the names are really there, so such a dataset may just go, unless it is pinned. */
static bool outlasts_removal(const struct dataset *dataset)
{
	return dataset->used && !dataset_shows_changes(dataset);
}

static int add_removed(struct catalog_scan *scan)
{
	const struct dataset *old = scan->old ? scan->old->datasets : NULL;
	const int error = scan->catalog->error;
	int rc = 0;

	for (; old && rc == 0; old = old->next)
		if (old->source && (error || outlasts_removal(old)) &&
		    !overlaps(scan->catalog, old->prefix))
			rc = add_to_catalog(scan, dataset_open_removed(old, error ?: -ENOENT));
	return rc;
}

/* The mapped datasets that the job started with, and that the cache no longer has. */
static int add_missing(struct catalog_scan *scan)
{
	const char *rest = config.mapped;
	char *prefix;
	int rc;

	if (*rest == '\0')
		return 0;
	prefix = slab_get_text();
	rc = prefix ? 0 : -ENOMEM;
	while (rc == 0 && cs_prefixes_next(&rest, prefix))
		if (!overlaps(scan->catalog, prefix) && !source_dir_has_names(prefix))
			rc = add_to_catalog(scan, dataset_open_missing(prefix));
	slab_put_text(prefix);
	return rc;
}

int catalog_scan_cache(struct catalog_scan *scan)
{
	return cs_cache_each(config.cache.dir, open_and_add, scan);
}

int catalog_scan_absent(struct catalog_scan *scan)
{
	return add_removed(scan) ?: add_missing(scan);
}
