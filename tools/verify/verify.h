/*
 * The work of `larder verify`: checks a cache for damage, compares its datasets with their sources,
 * and repairs them. Jobs and fills may run meanwhile.
 *
 * Errors: these functions report their own, and set `failed` in the result.
 */
#ifndef TOOLS_VERIFY_VERIFY_H
#define TOOLS_VERIFY_VERIFY_H

#include "cachestore/host/read/cache.h"
#include "tools/source/common/source.h"

enum finding {
	FINDING_DAMAGED_RECORD, /* one of the cache's own files, such as an index */
	FINDING_DAMAGED_FILE,	/* a cached file of a dataset */
	FINDING_ADDED,		/* these three are changes at the source */
	FINDING_CHANGED,
	FINDING_REMOVED,
	FINDING_KINDS
};

struct verify_request {
	const struct cs_cache *cache;
	bool repair;
	bool compare; /* list the source, and compare that with the index */
	struct source_tuning tuning;
	double progress_interval; /* as for progress_start() */

	/*
	 * Is called for each finding. A record's path is absolute, and any other is relative to the
	 * dataset's prefix. `why` is a phrase that describes the damage, or NULL for a change.
	 */
	void (*found)(enum finding kind, const char *path, const char *why, void *arg);
	void *arg;
};

struct verify_result {
	uint64_t files, bytes; /* how much was read */
	uint64_t counts[FINDING_KINDS];
	bool compared, repaired;
	/* The manifest gives sizes, so a comparison reads only that, and not the source. */
	bool by_manifest;
	bool failed; /* the check or the repair could not be finished */
};

/* Checks the cache's own header file. If that fails, its datasets cannot be checked. */
void verify_cache_file(const struct verify_request *request, struct verify_result *out);

/* Checks one dataset. With `repair`, it may wait for the dataset's write lock, and run a fill. */
void verify_dataset(const struct verify_request *request, const char *name, const char *prefix,
		    struct verify_result *out);

/* Returns the number of findings that are damage. */
uint64_t verify_count_damage(const struct verify_result *result);
/* Returns the number of findings that are changes at the source. */
uint64_t verify_count_changes(const struct verify_result *result);
/* Returns whether the check was finished, and left nothing that it found unrepaired. */
bool verify_passed(const struct verify_result *result);

#endif
