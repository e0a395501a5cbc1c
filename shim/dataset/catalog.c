#include "shim/dataset/catalog.h"

#include <string.h>
#include <unistd.h>

#include "cachestore/host/base/hash.h"
#include "cachestore/host/base/refcount.h"
#include "cachestore/host/runtime/prefixes.h"
#include "shim/base/critical.h"
#include "shim/base/log.h"
#include "shim/base/sigbus.h"
#include "shim/base/slab.h"
#include "shim/dataset/catalog_scan.h"
#include "shim/dataset/fault.h"
#include "shim/dataset/packs.h"
#include "shim/dataset/prefix_filter.h"
#include "shim/dataset/source_dir.h"

static atomic_bool configured;
static struct cs_watch watch;
static struct catalog *_Atomic current;

/* What the pass-through path needs of the current catalog, readable without a reference. */
static atomic_uint current_kinds;
static _Atomic uint64_t seen_changes, epoch;
static _Atomic time_t checked_at;

static atomic_uint faults;
static atomic_bool cache_was_read;

/* Guarded by the lock. */
static bool needs_reading = true;
static unsigned seen_faults;
/* A thread may still be reading the mapping that the watch had before. */
static struct cs_mapping watch_mappings[2];

static unsigned this_threads_stripe(void)
{
	static _Thread_local unsigned number;
	static atomic_uint threads;

	if (number == 0)
		number = ++threads;
	return number % CATALOG_REF_STRIPES;
}

struct catalog_ref *catalog_get(void)
{
	for (struct catalog *catalog; (catalog = current);) {
		struct catalog_ref *ref = &catalog->stripes[this_threads_stripe()];

		if (!cs_try_ref(&ref->refs))
			continue;
		if (catalog == current)
			return ref;
		catalog_put(ref);
	}
	return NULL;
}

struct catalog_ref *catalog_dup(struct catalog_ref *ref)
{
	ref->refs++;
	return ref;
}

void catalog_put(struct catalog_ref *ref)
{
	struct catalog *catalog = ref && --ref->refs == 0 ? ref->catalog : NULL;

	if (!catalog || --catalog->busy_stripes > 0)
		return;
	while (catalog->datasets) {
		struct dataset *dataset = catalog->datasets;

		catalog->datasets = dataset->next;
		dataset_close(dataset);
	}
	slab_put(SLAB_CATALOG, catalog);
}

static void catalog_init(struct catalog *catalog, uint64_t changes)
{
	catalog->changes = changes;
	catalog->faults = faults;
	catalog->error = 0;
	catalog->busy_stripes = CATALOG_REF_STRIPES;
	for (struct catalog_ref *ref = catalog->stripes;
	     ref < catalog->stripes + CATALOG_REF_STRIPES; ref++) {
		ref->catalog = catalog;
		ref->refs = 1;
	}
}

/* Accepts NULL. */
static void catalog_retire(struct catalog *catalog)
{
	for (int i = 0; catalog && i < CATALOG_REF_STRIPES; i++)
		catalog_put(&catalog->stripes[i]);
}

struct dataset *catalog_find_dataset(const struct catalog *catalog, const char *path)
{
	const size_t length = strlen(path);

	for (struct dataset *dataset = catalog->datasets; dataset; dataset = dataset->next)
		if (length >= dataset->prefix_length &&
		    (path[dataset->prefix_length] == '/' || path[dataset->prefix_length] == '\0') &&
		    memcmp(path, dataset->prefix, dataset->prefix_length) == 0)
			return dataset;
	return NULL;
}

bool catalog_has_below(const struct catalog *catalog, const char *path, size_t length,
		       unsigned kinds)
{
	for (const struct dataset *dataset = catalog->datasets; dataset; dataset = dataset->next)
		if ((catalog_kind_of(dataset) & kinds) && dataset_lies_below(dataset, path, length))
			return true;
	return false;
}

bool catalog_is_outdated(const struct catalog *catalog)
{
	return catalog != current || catalog->changes != cs_watch_count(&watch) ||
	       catalog->faults != faults;
}

void catalog_outdate(void)
{
	faults++;
	catalog_expire();
}

bool catalog_note_fault(const void *address, struct cs_mapping *mapping, bool *is_first_fault)
{
	*mapping = watch_mappings[!cs_mapping_has(watch_mappings[0], address)];
	if (!cs_mapping_has(*mapping, address)) {
		*mapping = (struct cs_mapping){ 0 };
		return false;
	}
	*is_first_fault = watch.file == mapping->start;
	if (*is_first_fault)
		watch.file = NULL;
	return true;
}

uint64_t catalog_epoch(void)
{
	return epoch;
}

bool catalog_may_name_prefix(const char *name, size_t length)
{
	return prefix_filter_may_have(name, length);
}

/* A catalog outlives a cache that was deleted, since it can still tell EIO from ENOENT. */
static bool keeps_old_catalog(int error)
{
	const struct catalog *old = current;

	if (dataset_error_is_shortage(error))
		return true;
	if (!old)
		return *config.mapped == '\0';
	return !old->error && old->faults == faults && error != -EIO;
}

static int read_cache(struct catalog_scan *scan, uint64_t changes)
{
	struct catalog *catalog = slab_get(SLAB_CATALOG, sizeof(*catalog));
	int error, rc;

	if (!catalog)
		return -ENOMEM;
	catalog_init(catalog, changes);
	scan->catalog = catalog;
	scan->old = current;
	error = catalog_scan_cache(scan);
	catalog->error = error;
	if (error < 0 && keeps_old_catalog(error))
		rc = error;
	else
		rc = catalog_scan_absent(scan);
	if (rc == 0) {
		catalog = atomic_exchange(&current, catalog);
		current_kinds = scan->kinds;
		cache_was_read = error == 0;
	}
	catalog_retire(catalog);
	return rc ?: error;
}

static bool may_use_cache(void)
{
	char path[CS_CACHE_PATH_MAX];

	/* Another user may have made it since we started. */
	return !config.is_default_cache || cs_cache_default(path) == 0;
}

/* Returns as cs_watch_attach(). */
static int attach_watch(void)
{
	const int rc = may_use_cache() ? cs_watch_attach(&watch, config.cache.dir) : -EPERM;

	if (rc <= 0)
		return rc;
	watch_mappings[1] = watch_mappings[0];
	watch_mappings[0] = cs_mapping_latest;
	if (fault_latest_is_intact())
		return rc;
	watch.file = NULL;
	return -EIO;
}

static void refresh(time_t now)
{
	struct catalog_scan scan = { 0 };
	uint64_t changes;
	int attached, rc;

	critical_lock();
	attached = attach_watch();
	changes = cs_watch_count(&watch);
	scan.cache_error = attached == -EPROTO ? attached : 0;
	scan.follows_fill = attached > 0 || changes != seen_changes;
	/* Without announcements to go by, the cache is read again each second. */
	needs_reading |= scan.follows_fill || !watch.file || attached == -EIO;
	for (struct dataset *dataset = current ? current->datasets : NULL; dataset;
	     dataset = dataset->next) {
		needs_reading |= dataset_check(dataset);
		cs_access_stats_touch(&dataset->access_stats);
		/* The first try may have come in a vfork child, or with no descriptor free. */
		if (dataset->used)
			dataset_lock_in_use(dataset);
	}
	/*
	 * Each second too: a fill that follows the job recycles packs, and does not announce
	 * that.
	 */
	cs_pack_cache_drop_removed(&packs_cache);
	needs_reading |= faults != seen_faults;
	seen_faults = faults;
	if (needs_reading && attached != -EPERM) {
		rc = read_cache(&scan, changes);
		needs_reading = rc < 0;
		if (rc < 0 && checked_at == 0)
			log_debug("cannot read the cache '%s': %s", config.cache.dir,
				  cs_strerror(rc));
	}
	seen_changes = changes;
	epoch++;
	checked_at = faults == seen_faults ? now : -1;
	critical_unlock();
}

static void configure(void)
{
	critical_lock();
	if (!configured) {
		sigbus_init(fault_absorb);
		config_load();
	}
	configured = true;
	critical_unlock();
}

static inline bool is_enabled(void)
{
	/* Without an environment, libc itself has not started yet. */
	if (critical_is_inside() || (!configured && !environ))
		return false;
	if (!configured)
		configure();
	if (config.enabled)
		sigbus_arm();
	return config.enabled;
}

unsigned catalog_poll(void)
{
	time_t now;

	if (!is_enabled())
		return 0;
	now = sys_coarse_seconds();
	/* The check each second finds a cache that has been made anew. */
	if ((now != checked_at || cs_watch_count(&watch) != seen_changes) &&
	    !critical_in_vfork_child())
		refresh(now);
	return current_kinds;
}

unsigned catalog_poll_for_cache(void)
{
	if (!is_enabled())
		return 0;
	if (!cache_was_read && !critical_in_vfork_child() &&
	    SYS(faccessat, AT_FDCWD, config.cache.dir, R_OK) == 0)
		refresh(sys_coarse_seconds());
	return catalog_poll();
}

void catalog_expire(void)
{
	checked_at = -1;
}
