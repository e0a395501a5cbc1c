/*
 * The cache's datasets as of one moment. When a fill announces a change, the next look-up gets a
 * new catalog, and whatever is open keeps its own.
 */
#ifndef SHIM_DATASET_CATALOG_H
#define SHIM_DATASET_CATALOG_H

#include "shim/dataset/dataset.h"

#define CATALOG_REF_STRIPES 16

/* Threads count their references apart, or they would fight over one cache line at every call. */
struct catalog_ref {
	atomic_uint refs; /* one is the catalog's, while that is the current one */
	struct catalog *catalog;
	char padding[48];
};

struct catalog {
	struct dataset *datasets;
	uint64_t changes; /* the cache's count when it was read */
	unsigned faults;  /* how many there had been by then */
	int error;	  /* why the cache could not be read; its datasets then only say so */
	atomic_uint busy_stripes; /* how many of the holds have references */
	char padding[64];
	struct catalog_ref stripes[CATALOG_REF_STRIPES];
};

enum catalog_has {
	CATALOG_HAS_IN_PLACE = 1,
	CATALOG_HAS_MAPPED = 2
};

static inline unsigned catalog_kind_of(const struct dataset *dataset)
{
	return dataset->in_place ? CATALOG_HAS_IN_PLACE : CATALOG_HAS_MAPPED;
}

/*
 * Brings the current catalog up to date, as a rule without a system call. Returns the kinds of
 * dataset that it has: 0 when there is nothing to serve, or this thread must pass everything
 * through.
 */
unsigned catalog_poll(void);
/* Looks again for a cache that was missing. Returns as catalog_poll(). */
unsigned catalog_poll_for_cache(void);

/* Call when the mounts or the root may have changed: the next poll then starts a new epoch. */
void catalog_expire(void);

/*
 * Call these with the lock, after a fault. The first is as dataset_note_fault(), for the
 * cache's own file.
 */
bool catalog_note_fault(const void *address, struct cs_mapping *mapping, bool *is_first_fault);
void catalog_outdate(void);

/* A reference to the current catalog, or NULL. */
struct catalog_ref *catalog_get(void);
struct catalog_ref *catalog_dup(struct catalog_ref *ref);
/* Accepts NULL. */
void catalog_put(struct catalog_ref *ref);

/* The dataset that a path lies in, by its text alone, or NULL. */
struct dataset *catalog_find_dataset(const struct catalog *catalog, const char *path);
/* Whether a dataset of one of those kinds lies below a path; see dataset_lies_below(). */
bool catalog_has_below(const struct catalog *catalog, const char *path, size_t length,
		       unsigned kinds);

/* True after a fill or a fault. Call it after reading what it is to vouch for. */
bool catalog_is_outdated(const struct catalog *catalog);
/* Changes with the catalog, and each second. */
uint64_t catalog_epoch(void);
/* False if no prefix has a component of that name. */
bool catalog_may_name_prefix(const char *name, size_t length);

#endif
