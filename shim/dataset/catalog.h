/*
 * The cache's datasets as of one moment. When a fill announces a change, the next look-up gets a
 * new view, and whatever is open keeps its own.
 */
#ifndef SHIM_DATASET_CATALOG_H
#define SHIM_DATASET_CATALOG_H

#include "shim/dataset/dataset.h"

#define VIEW_REF_STRIPES 16

/* Threads count their references apart, or they would fight over one cache line at every call. */
struct view_ref {
	atomic_uint refs; /* one is the view's, while that is the current one */
	struct view *view;
	char apart[48];
};

struct view {
	struct mount *mounts;
	uint64_t changes;    /* the cache's count when it was read */
	unsigned faults;     /* how many there had been by then */
	int error;	     /* why the cache could not be read; its datasets then only say so */
	atomic_uint holding; /* how many of the holds have references */
	char apart[64];
	struct view_ref holds[VIEW_REF_STRIPES];
};

enum view_has {
	VIEW_HAS_IN_PLACE = 1,
	VIEW_HAS_MAPPED = 2
};

/*
 * Brings the current view up to date, as a rule without a system call. Returns the kinds of dataset
 * that it has: 0 when there is nothing to serve, or this thread must pass everything through.
 */
unsigned view_poll(void);
/* Looks again for a cache that was missing. Returns as view_poll(). */
unsigned view_poll_for_cache(void);

/* Call when the mounts or the root may have changed: the next poll then starts a new epoch. */
void view_expire(void);

/*
 * Call these with the lock, after a fault. The first is as mount_lose(), for the
 * cache's own file.
 */
bool view_lose_watch(const void *address, struct cs_mapping *mapping, bool *is_news);
void view_outdate(void);

/* A reference to the current view, or NULL. */
struct view_ref *view_get(void);
struct view_ref *view_dup(struct view_ref *hold);
/* Accepts NULL. */
void view_put(struct view_ref *hold);

/* The dataset that a path lies in, by its text alone, or NULL. */
struct mount *view_find_mount(const struct view *view, const char *path);
/* Whether a dataset of one of those kinds lies below a path; see mount_lies_below(). */
bool view_has_below(const struct view *view, const char *path, size_t length, unsigned kinds);

/* True after a fill or a fault. Call it after reading what it is to vouch for. */
bool view_is_outdated(const struct view *view);
/* Changes with the view, and each second. */
uint64_t view_epoch(void);
/* False if no prefix has a component of that name. */
bool view_may_name_prefix(const char *name, size_t length);

#endif
