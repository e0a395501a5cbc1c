/*
 * `larder fill --follow`: keeps a window of a read order ready ahead of the job that reads it. A
 * file is ready if it is being fetched, or is cached and being read into the page cache.
 *
 * The prefetcher is a queue of transfers for the engine, which must poll it.
 */
#ifndef TOOLS_PREFETCH_PREFETCHER_H
#define TOOLS_PREFETCH_PREFETCHER_H

#include "cachestore/host/runtime/access_stats.h"
#include "cachestore/runtime/activity.h"
#include "tools/prefetch/readahead.h"
#include "tools/prefetch/sequence.h"
#include "tools/prefetch/tracker.h"

#define PREFETCHER_POLL_SECONDS 0.002

struct prefetcher_options {
	/* The prefetcher stops if anyone waits for this lock with another purpose. */
	int write_lock;
	uint32_t purpose;
	bool may_use_uring;
};

struct prefetcher {
	struct sequence sequence; /* give its `queue` to the engine */

	/* The rest is private. */
	struct prefetcher_options options;
	struct tracker tracker;
	size_t *refetch; /* positions ahead of the job whose files the window has dropped */
	size_t refetch_count;
	struct readahead *readahead;
	struct cs_access_stats stats;
	struct cs_recent_opens recent_opens;
	double tracked_at; /* when the job's opens were last read */
	double checked_at; /* when the reasons to stop were last checked */
	double active_at;  /* when a job was last seen to use the dataset */
	bool has_seen_job;
};

/* `in` must have a window. Release the prefetcher even if this fails. */
int prefetcher_init(struct prefetcher *prefetcher, struct sequence_input in,
		    struct prefetcher_options options);
void prefetcher_release(struct prefetcher *prefetcher);

#endif
