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
#include "shim/dataset/fault.h"
#include "shim/dataset/packs.h"
#include "shim/dataset/source_dir.h"

#define NAME_BITS 4096

static atomic_bool configured;
static struct cs_watch watch;
static struct view *_Atomic current;

/* What the pass-through path needs of the current view, readable without a reference. */
static atomic_uint current_kinds;
static _Atomic uint64_t seen_changes, epoch;
static _Atomic time_t checked_at;
static _Atomic uint64_t prefix_name_lengths, prefix_names[NAME_BITS / 64]; /* only gain bits */

static atomic_uint faults;
static atomic_bool cache_was_read;

/* Guarded by the lock. */
static bool needs_reading = true;
static unsigned seen_faults;
/* A thread may still be reading the mapping that the watch had before. */
static struct cs_mapping watch_mappings[2];

static unsigned this_threads_hold(void)
{
	static _Thread_local unsigned number;
	static atomic_uint threads;

	if (number == 0)
		number = ++threads;
	return number % VIEW_REF_STRIPES;
}

struct view_ref *view_get(void)
{
	for (struct view *view; (view = current);) {
		struct view_ref *hold = &view->holds[this_threads_hold()];

		if (!cs_try_ref(&hold->refs))
			continue;
		if (view == current)
			return hold;
		view_put(hold);
	}
	return NULL;
}

struct view_ref *view_dup(struct view_ref *hold)
{
	hold->refs++;
	return hold;
}

void view_put(struct view_ref *hold)
{
	struct view *view = hold && --hold->refs == 0 ? hold->view : NULL;

	if (!view || --view->holding > 0)
		return;
	while (view->mounts) {
		struct mount *mount = view->mounts;

		view->mounts = mount->next;
		mount_close(mount);
	}
	slab_put(SLAB_VIEW, view);
}

static void view_init(struct view *view, uint64_t changes)
{
	view->changes = changes;
	view->faults = faults;
	view->error = 0;
	view->holding = VIEW_REF_STRIPES;
	for (struct view_ref *hold = view->holds; hold < view->holds + VIEW_REF_STRIPES; hold++) {
		hold->view = view;
		hold->refs = 1;
	}
}

/* Accepts NULL. */
static void view_retire(struct view *view)
{
	for (int i = 0; view && i < VIEW_REF_STRIPES; i++)
		view_put(&view->holds[i]);
}

static unsigned kind_of(const struct mount *mount)
{
	return mount->in_place ? VIEW_HAS_IN_PLACE : VIEW_HAS_MAPPED;
}

struct mount *view_find_mount(const struct view *view, const char *path)
{
	const size_t length = strlen(path);

	for (struct mount *mount = view->mounts; mount; mount = mount->next)
		if (length >= mount->prefix_length &&
		    (path[mount->prefix_length] == '/' || path[mount->prefix_length] == '\0') &&
		    memcmp(path, mount->prefix, mount->prefix_length) == 0)
			return mount;
	return NULL;
}

bool view_has_below(const struct view *view, const char *path, size_t length, unsigned kinds)
{
	for (const struct mount *mount = view->mounts; mount; mount = mount->next)
		if ((kind_of(mount) & kinds) && mount_lies_below(mount, path, length))
			return true;
	return false;
}

bool view_is_outdated(const struct view *view)
{
	return view != current || view->changes != cs_watch_count(&watch) || view->faults != faults;
}

void view_outdate(void)
{
	faults++;
	view_expire();
}

bool view_lose_watch(const void *address, struct cs_mapping *mapping, bool *is_news)
{
	*mapping = watch_mappings[!cs_mapping_has(watch_mappings[0], address)];
	if (!cs_mapping_has(*mapping, address)) {
		*mapping = (struct cs_mapping){ 0 };
		return false;
	}
	*is_news = watch.file == mapping->start;
	if (*is_news)
		watch.file = NULL;
	return true;
}

uint64_t view_epoch(void)
{
	return epoch;
}

bool view_may_name_prefix(const char *name, size_t length)
{
	unsigned bit;

	if (!(prefix_name_lengths >> length % 64 & 1))
		return false;
	bit = cs_hash(name, length, 0) % NAME_BITS;
	return prefix_names[bit / 64] >> bit % 64 & 1;
}

static void note_prefix_names(const char *prefix)
{
	for (size_t length; *prefix; prefix += length) {
		unsigned bit;

		length = strcspn(++prefix, "/");
		bit = cs_hash(prefix, length, 0) % NAME_BITS;
		prefix_names[bit / 64] |= UINT64_C(1) << bit % 64;
		prefix_name_lengths |= UINT64_C(1) << length % 64;
	}
}

struct reading {
	struct view *view;
	unsigned kinds;
	int cache_error;
	bool follows_fill; /* which may have mended what had failed */
};

static struct mount *find_by_name(const struct view *view, const char *name)
{
	struct mount *mount = view ? view->mounts : NULL;

	while (mount && strcmp(mount->dataset.name, name) != 0)
		mount = mount->next;
	return mount;
}

/* Takes NULL for a mount that there was no memory for. */
static int enter_mount(struct reading *reading, struct mount *mount)
{
	if (!mount)
		return -ENOMEM;
	mount->next = reading->view->mounts;
	reading->view->mounts = mount;
	reading->kinds |= kind_of(mount);
	note_prefix_names(mount->prefix);
	return 0;
}

static int add_mount(const char *name, void *arg)
{
	const struct mount *old = find_by_name(current, name);
	struct reading *reading = arg;
	struct mount *mount;
	int rc = mount_open(&mount, name, reading->cache_error);

	if (!mount)
		return rc;
	/* Its header has become unreadable, but the old one still tells where the source is. */
	if (!mount->source && old && old->source) {
		rc = mount->state;
		mount_close(mount);
		return enter_mount(reading, mount_open_removed(old, rc));
	}
	if (old && !reading->follows_fill)
		mount_inherit_losses(mount, old);
	enter_mount(reading, mount);
	if (old && old->used)
		mount_attend(mount);
	log_debug("dataset '%s': %s", mount->prefix, mount->in_place ? "in place" : "mapped");
	return 0;
}

static bool overlaps(const struct view *view, const char *prefix)
{
	return view_find_mount(view, prefix) ||
	       view_has_below(view, prefix, strlen(prefix), VIEW_HAS_IN_PLACE | VIEW_HAS_MAPPED);
}

/* In place the names are really there, so such a dataset may just go, unless it is pinned. */
static bool outlasts_removal(const struct mount *mount)
{
	return mount->used && !mount_shows_changes(mount);
}

static int add_removed(struct reading *reading)
{
	const struct mount *old = current ? current->mounts : NULL;
	const int error = reading->view->error;
	int rc = 0;

	for (; old && rc == 0; old = old->next)
		if (old->source && (error || outlasts_removal(old)) &&
		    !overlaps(reading->view, old->prefix))
			rc = enter_mount(reading, mount_open_removed(old, error ?: -ENOENT));
	return rc;
}

/* The mapped datasets that the job started with, and that the cache no longer has. */
static int add_missing(struct reading *reading)
{
	const char *rest = config.mapped;
	char *prefix;
	int rc;

	if (*rest == '\0')
		return 0;
	prefix = slab_get_text();
	rc = prefix ? 0 : -ENOMEM;
	while (rc == 0 && cs_prefixes_next(&rest, prefix))
		if (!overlaps(reading->view, prefix) && !mount_prefix_is_real(prefix))
			rc = enter_mount(reading, mount_open_missing(prefix));
	slab_put_text(prefix);
	return rc;
}

/* A view outlives a cache that was deleted, since it can still tell EIO from ENOENT. */
static bool keeps_old_view(int error)
{
	const struct view *old = current;

	if (mount_error_is_shortage(error))
		return true;
	if (!old)
		return *config.mapped == '\0';
	return !old->error && old->faults == faults && error != -EIO;
}

static int read_cache(struct reading *reading, uint64_t changes)
{
	struct view *view = slab_get(SLAB_VIEW, sizeof(*view));
	int error, rc;

	if (!view)
		return -ENOMEM;
	view_init(view, changes);
	reading->view = view;
	error = cs_cache_each(config.cache.dir, add_mount, reading);
	view->error = error;
	if (error < 0 && keeps_old_view(error))
		rc = error;
	else
		rc = add_removed(reading) ?: add_missing(reading);
	if (rc == 0) {
		view = atomic_exchange(&current, view);
		current_kinds = reading->kinds;
		cache_was_read = error == 0;
	}
	view_retire(view);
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
	if (fault_spared_latest())
		return rc;
	watch.file = NULL;
	return -EIO;
}

static void refresh(time_t now)
{
	struct reading reading = { 0 };
	uint64_t changes;
	int attached, rc;

	critical_lock();
	attached = attach_watch();
	changes = cs_watch_count(&watch);
	reading.cache_error = attached == -EPROTO ? attached : 0;
	reading.follows_fill = attached > 0 || changes != seen_changes;
	/* Without announcements to go by, the cache is read again each second. */
	needs_reading |= reading.follows_fill || !watch.file || attached == -EIO;
	for (struct mount *mount = current ? current->mounts : NULL; mount; mount = mount->next) {
		needs_reading |= mount_check(mount);
		cs_access_stats_touch(&mount->usage);
		/* The first try may have come in a vfork child, or with no descriptor free. */
		if (mount->used)
			mount_attend(mount);
	}
	/*
	 * Each second too: a fill that follows the job recycles packs, and does not announce
	 * that.
	 */
	cs_pack_cache_drop_removed(&packs_cache);
	needs_reading |= faults != seen_faults;
	seen_faults = faults;
	if (needs_reading && attached != -EPERM) {
		rc = read_cache(&reading, changes);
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

unsigned view_poll(void)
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

unsigned view_poll_for_cache(void)
{
	if (!is_enabled())
		return 0;
	if (!cache_was_read && !critical_in_vfork_child() &&
	    SYS(faccessat, AT_FDCWD, config.cache.dir, R_OK) == 0)
		refresh(sys_coarse_seconds());
	return view_poll();
}

void view_expire(void)
{
	checked_at = -1;
}
