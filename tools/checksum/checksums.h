/*
 * Checks the cached files of a dataset against their checksums. Jobs and fills may use the dataset
 * meanwhile.
 */
#ifndef TOOLS_CHECKSUM_CHECKSUMS_H
#define TOOLS_CHECKSUM_CHECKSUMS_H

#include "cachestore/fsck/fsck.h"
#include "cachestore/util/id_set.h"
#include "tools/util/progress.h"

enum checksums_choice {
	CHECKSUMS_CHECK,
	CHECKSUMS_SKIP,
	CHECKSUMS_STOP, /* skip this name, and all that follow */
};

struct checksums {
	const struct cs_index *index;
	/*
	 * If the slots are writable, each damaged file is discarded from the cache. The caller must
	 * then hold the dataset's write lock.
	 */
	struct cs_slots *slots;
	struct cs_fsck *fsck; /* is told of damaged segments of the slots; it may be NULL */
	bool may_use_uring;
	struct progress *progress; /* counts the files and bytes that have been read */

	/* Unless these are NULL, the check starts at that path, and asks about each name. */
	const char *first_path;
	enum checksums_choice (*choose)(const struct cs_scan *scan, void *arg);
	/*
	 * With this, a file counts as damaged only if its own bytes are read and prove wrong. One
	 * that cannot be opened only goes into `lost`, and a damaged table is discarded alone. So
	 * the caller must reclaim the dataset's space afterwards.
	 */
	bool judges_only_bytes;

	/*
	 * Unless it is NULL, this is called for each damaged file, with its path below the prefix,
	 * and a phrase such as "its checksum is wrong".
	 */
	void (*found)(const char *path, const char *why, void *arg);
	void *arg;

	/* If not NULL, this gets the id of each file that is damaged, or whose segment is. */
	struct cs_id_set *lost;
	uint64_t lost_cost; /* a result: the sum of cs_file_cost() over those files */
};

/* Returns 0 or a negative errno. Finding damage is not an error. */
int checksums_check(struct checksums *checksums);

#endif
