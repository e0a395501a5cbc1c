/* Finds the cache and the dataset that a command line names. These report what is wrong. */
#ifndef TOOLS_DATASET_LOCATE_H
#define TOOLS_DATASET_LOCATE_H

#include "tools/options/options.h"

/* `list` is as LARDER_CACHE has it, or NULL for the default cache. The paths become canonical. */
bool locate_drives(struct cs_cache *out, const char *list);
#define LOCATE_AWAY_REMEDY                                                                         \
	"mount it, or add its present path to LARDER_CACHE; if it is gone for good, run 'larder gc --forget-drives'"
/* The same, and warns once of each recorded drive that is away. */
bool locate_cache(struct cs_cache *out, const char *list);
/* False if its home is away. */
bool locate_may_write(const struct cs_cache *cache);
#define LOCATE_DENIED_REMEDY "run as the user who filled it, or have them fill with --share GROUP"
/* Whether the cache is closed to this user. It reports nothing. */
bool locate_is_denied(const struct cs_cache *cache);
/* Whether a fill has ever made that cache. */
bool locate_existing(const struct cs_cache *cache);

/* Makes an operand absolute and canonical, as far as the prefix of a dataset that it lies in. */
bool locate_path(char out[PATH_MAX], const struct cs_cache *cache, const char *operand);
/* The dataset at a prefix, which must exist, though it may be damaged. */
bool locate_dataset(char name[CS_NAME_MAX], char prefix[PATH_MAX], const struct cs_cache *cache,
		    const char *operand);
/* The same, and returns its lease once that is free, or an error. */
int locate_and_lease(char name[CS_NAME_MAX], char prefix[PATH_MAX], const struct cs_cache *cache,
		     const char *operand);
/* As locate_dataset(), whatever is wrong with it. */
bool locate_any_dataset(char name[CS_NAME_MAX], char prefix[PATH_MAX], const struct cs_cache *cache,
			const char *operand);

/* The best that can be said of a dataset's prefix. False, and silent, if it is not the user's to
 * see. */
bool locate_prefix_of(char prefix[PATH_MAX], const struct cs_cache *cache, const char *name);
/* Returns a dataset's lease once that is free, or an error. */
int locate_write_lock(const struct cs_cache *cache, const char *name, const char *prefix);

#endif
