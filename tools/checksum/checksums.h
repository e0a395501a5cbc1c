/*
 * Checks every cached file of a dataset against its checksum. Jobs and fills may use the dataset
 * meanwhile.
 */
#ifndef TOOLS_CHECKSUM_CHECKSUMS_H
#define TOOLS_CHECKSUM_CHECKSUMS_H

#include "cachestore/fsck/fsck.h"
#include "cachestore/util/id_set.h"
#include "tools/util/progress.h"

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

	/*
	 * Is called for each damaged file, with its path below the prefix, and a phrase such as
	 * "its checksum is wrong".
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
