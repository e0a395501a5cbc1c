#include "shim/view.h"

#include <string.h>
#include <time.h>
#include <unistd.h>

#include "cachestore/hash.h"
#include "shim/guard.h"
#include "shim/log.h"
#include "shim/packs.h"
#include "shim/pool.h"

#define NAME_BITS 4096

static atomic_bool configured;
static struct cs_watch watch;
static struct view *_Atomic current;

/* What the pass-through path needs of the current view, readable without a reference. */
static atomic_uint current_kinds;
static _Atomic uint64_t seen_changes, epoch;
static _Atomic time_t checked_at;
static _Atomic uint64_t prefix_name_lengths, prefix_names[NAME_BITS / 64]; /* only gain bits */

static bool needs_reading = true; /* guarded by the lock */

static unsigned this_threads_hold(void)
{
	static _Thread_local unsigned number;
	static atomic_uint threads;

	if (number == 0)
		number = ++threads;
	return number % VIEW_HOLDS;
}

struct view_hold *view_get(void)
{
	for (struct view *view; (view = current);) {
		struct view_hold *hold = &view->holds[this_threads_hold()];

		if (!shim_try_ref(&hold->refs))
			continue;
		if (view == current)
			return hold;
		view_put(hold);
	}
	return NULL;
}

struct view_hold *view_share(struct view_hold *hold)
{
	hold->refs++;
	return hold;
}

void view_put(struct view_hold *hold)
{
	struct view *view = hold && --hold->refs == 0 ? hold->view : NULL;

	if (!view || --view->holding > 0)
		return;
	while (view->mounts) {
		struct mount *mount = view->mounts;

		view->mounts = mount->next;
		mount_close(mount);
	}
	pool_put(POOL_VIEW, view);
}

static void view_init(struct view *view, uint64_t changes)
{
	view->changes = changes;
	view->holding = VIEW_HOLDS;
	for (struct view_hold *hold = view->holds; hold < view->holds + VIEW_HOLDS; hold++) {
		hold->view = view;
		hold->refs = 1;
	}
}

/* Accepts NULL. */
static void view_retire(struct view *view)
{
	for (int i = 0; view && i < VIEW_HOLDS; i++)
		view_put(&view->holds[i]);
}

static unsigned kind_of(const struct mount *mount)
{
	return mount->in_place ? VIEW_HAS_IN_PLACE : VIEW_HAS_MAPPED;
}

struct mount *view_find_mount(const struct view *view, const char *path)
{
	for (struct mount *mount = view->mounts; mount; mount = mount->next)
		if (strncmp(path, mount->prefix, mount->prefix_length) == 0 &&
		    (path[mount->prefix_length] == '/' || path[mount->prefix_length] == '\0'))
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
	return view != current || view->changes != cs_watch_count(&watch);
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
};

static struct mount *find_by_name(const struct view *view, const char *name)
{
	struct mount *mount = view ? view->mounts : NULL;

	while (mount && strcmp(mount->dataset.name, name) != 0)
		mount = mount->next;
	return mount;
}

static void enter_mount(struct reading *reading, struct mount *mount)
{
	mount->next = reading->view->mounts;
	reading->view->mounts = mount;
	reading->kinds |= kind_of(mount);
	note_prefix_names(mount->prefix);
}

static int add_mount(const char *name, void *arg)
{
	const struct mount *old = find_by_name(current, name);
	struct reading *reading = arg;
	struct mount *mount;
	int rc = mount_open(&mount, name, reading->cache_error);

	if (!mount)
		return rc;
	enter_mount(reading, mount);
	if (old && old->used)
		mount_attend(mount);
	log_debug("dataset '%s': %s", mount->prefix, mount->in_place ? "in place" : "mapped");
	return 0;
}

/* In place the names are really there, so such a dataset may just go, unless it is pinned. */
static int add_removed(struct reading *reading)
{
	for (const struct mount *old = current ? current->mounts : NULL; old; old = old->next) {
		struct mount *mount;

		if (!old->used || !old->source || mount_is_live(old) ||
		    view_find_mount(reading->view, old->prefix) ||
		    view_has_below(reading->view, old->prefix, old->prefix_length,
				   VIEW_HAS_IN_PLACE | VIEW_HAS_MAPPED))
			continue;
		mount = mount_open_removed(old);
		if (!mount)
			return -ENOMEM;
		enter_mount(reading, mount);
	}
	return 0;
}

/* If the cache cannot be read, the old view stays: it can still tell EIO from ENOENT. */
static int read_cache(uint64_t changes, int cache_error)
{
	struct reading reading = { pool_get(POOL_VIEW, sizeof(struct view)), 0, cache_error };
	int rc;

	if (!reading.view)
		return -ENOMEM;
	view_init(reading.view, changes);
	rc = cs_cache_each(config.cache.dir, add_mount, &reading) ?: add_removed(&reading);
	if (rc == 0) {
		reading.view = atomic_exchange(&current, reading.view);
		current_kinds = reading.kinds;
	}
	view_retire(reading.view);
	return rc;
}

static bool may_use_cache(void)
{
	char path[CS_CACHE_PATH_MAX];

	/* Another user may have made it since we started. */
	return !config.is_default_cache || cs_cache_default(path) == 0;
}

static void refresh(time_t now)
{
	uint64_t changes;
	int attached, rc;

	guard_lock();
	attached = may_use_cache() ? cs_watch_attach(&watch, config.cache.dir) : -EPERM;
	changes = cs_watch_count(&watch);
	/* Without announcements to go by, the cache is read again each second. */
	needs_reading |= attached > 0 || changes != seen_changes || !watch.file;
	for (struct mount *mount = current ? current->mounts : NULL; mount; mount = mount->next) {
		needs_reading |= mount_check_marks(mount);
		cs_usage_touch(&mount->usage);
		/* The first try may have come in a vfork child, or with no descriptor free. */
		if (mount->used)
			mount_attend(mount);
	}
	/*
	 * Each second too: a fill that follows the job recycles packs, and does not announce
	 * that.
	 */
	packs_drop_removed();
	if (needs_reading && attached != -EPERM) {
		rc = read_cache(changes, attached == -EPROTO ? attached : 0);
		needs_reading = rc < 0;
		if (rc < 0 && checked_at == 0)
			log_debug("cannot read the cache '%s': %s", config.cache.dir,
				  cs_strerror(rc));
	}
	seen_changes = changes;
	epoch++;
	checked_at = now;
	guard_unlock();
}

static inline bool is_enabled(void)
{
	/* Without an environment, libc itself has not started yet. */
	if (guard_is_inside() || (!configured && !environ))
		return false;
	if (!configured) {
		guard_lock();
		if (!configured)
			config_load();
		configured = true;
		guard_unlock();
	}
	return config.enabled;
}

static time_t coarse_seconds(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
	return now.tv_sec + 1;
}

unsigned view_poll(void)
{
	time_t now;

	if (!is_enabled())
		return 0;
	now = coarse_seconds();
	/* The check each second finds a cache that has been made anew. */
	if ((now != checked_at || cs_watch_count(&watch) != seen_changes) &&
	    !guard_in_vfork_child())
		refresh(now);
	return current_kinds;
}

unsigned view_poll_for_cache(void)
{
	if (!is_enabled())
		return 0;
	if (!current && !guard_in_vfork_child() &&
	    SYS(faccessat, AT_FDCWD, config.cache.dir, R_OK) == 0)
		refresh(coarse_seconds());
	return view_poll();
}

void view_expire(void)
{
	checked_at = -1;
}
