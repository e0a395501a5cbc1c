/* Keeps a window of an order ready ahead of the job that reads it. */
#ifndef TOOLS_PREFETCH_PREFETCHER_H
#define TOOLS_PREFETCH_PREFETCHER_H

#include "cachestore/host/runtime/access_stats.h"
#include "cachestore/runtime/activity.h"
#include "tools/prefetch/readahead.h"
#include "tools/prefetch/sequence.h"
#include "tools/prefetch/tracker.h"

#define PREFETCHER_POLL_SECONDS 0.002

/* Initialise the sequence, set the next four fields, and zero the rest. */
struct prefetcher {
	struct sequence sequence;
	uint64_t window;
	bool recycles; /* not all of the order fits */
	bool may_use_uring;
	uint32_t purpose; /* it gives way to whoever waits for the lease with another */

	struct tracker tracker;
	size_t *lost; /* places before the cursor whose files have been recycled */
	size_t lost_count;
	struct readahead *warmer;
	struct cs_access_stats usage;
	struct cs_recent_opens trail;
	double looked_at, reviewed_at, active_at;
	bool has_seen_job;
};

/* Makes the sequence's orders follow. Release it either way. */
int prefetcher_init(struct prefetcher *follower);
void prefetcher_release(struct prefetcher *follower);

#endif
