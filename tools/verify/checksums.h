/* Reads every cached file of a dataset against its checksum. Readers and writers may run
 * throughout. */
#ifndef TOOLS_VERIFY_CHECKSUMS_H
#define TOOLS_VERIFY_CHECKSUMS_H

#include "cachestore/fsck/fsck.h"
#include "cachestore/util/id_set.h"
#include "tools/util/progress.h"

struct checksums {
	const struct cs_index *index;
	/* If they are writable, the caller holds the lease, and a damaged file is no longer cached.
	 */
	struct cs_slots *slots;
	struct cs_fsck *audit; /* hears of damaged segments; may be NULL */
	bool may_use_uring;
	struct progress *progress; /* counts what has been read */

	/* Told of each damaged file. `why` is like "its checksum is wrong". */
	void (*found)(const char *path, const char *why, void *arg);
	void *arg;

	/* If not NULL, these gain the damaged files, and those whose segments are. */
	struct cs_id_set *lost;
	uint64_t lost_cost; /* as from cs_file_cost() */
};

int checksums_check(struct checksums *job);

#endif
