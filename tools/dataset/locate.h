/*
 * Finds the cache and the dataset that a command line names.
 *
 * A dataset has a `prefix`, which is the path at which jobs read it, and a `name`, which is that of
 * its directory in the cache. An `operand` is a path as the user typed it.
 *
 * Errors: a function that fails has reported why, unless its comment says that it is silent.
 */
#ifndef TOOLS_DATASET_LOCATE_H
#define TOOLS_DATASET_LOCATE_H

#include "cachestore/host/read/dataset.h"

/* The advice for a recorded drive that cannot be found, and for a cache that is closed to us. */
#define LOCATE_AWAY_REMEDY                                                                         \
	"mount it, or add its present path to LARDER_CACHE; if it is gone for good, run 'larder gc --forget-drives'"
#define LOCATE_DENIED_REMEDY "run as the user who filled it, or have them fill with --share GROUP"

/*
 * Sets *out to the drives in `list`, with canonical paths. The list has the form of LARDER_CACHE,
 * or is NULL for the default cache. The cache need not exist yet.
 */
bool locate_drives(struct cs_cache *out, const char *list);
/* Does the same, and warns, once in each process, of the recorded drives that cannot be found. */
bool locate_cache(struct cs_cache *out, const char *list);

/* Fails if the cache's home, the drive that has its indexes, cannot be found. */
bool locate_may_write(const struct cs_cache *cache);
/* Fails unless a fill has made the cache, and this user may enter it. */
bool locate_existing(const struct cs_cache *cache);
/* Returns whether this user may not enter the cache. It is silent. */
bool locate_is_denied(const struct cs_cache *cache);

/* Makes an operand absolute, and canonical at least as far as the prefix of its dataset. */
bool locate_path(char out[PATH_MAX], const struct cs_cache *cache, const char *operand);

/* Finds the dataset whose prefix is the operand. Its header must be either readable or damaged. */
bool locate_dataset(char name[CS_NAME_MAX], char prefix[PATH_MAX], const struct cs_cache *cache,
		    const char *operand);
/* Does the same, but accepts any dataset that exists, whatever error its header gives. */
bool locate_any_dataset(char name[CS_NAME_MAX], char prefix[PATH_MAX], const struct cs_cache *cache,
			const char *operand);

/* Returns whether an error from cs_dataset_read() means that this user has no such dataset. */
bool locate_error_hides_dataset(int rc);
/*
 * Gives the prefix of the dataset called `name`, or the best guess at it if the dataset is damaged.
 * Returns false, silently, if the dataset is gone or this user may not see it.
 */
bool locate_prefix_of(char prefix[PATH_MAX], const struct cs_cache *cache, const char *name);

/*
 * Takes a dataset's write lock, and waits for it if need be. Returns a descriptor, which the caller
 * closes to release the lock, or a negative errno.
 */
int locate_write_lock(const struct cs_cache *cache, const char *name, const char *prefix);

#endif
