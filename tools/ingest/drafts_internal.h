/* What drafts.c, which syncs and ends drafts, shares with draft.c, which begins and fills them. */
#ifndef TOOLS_INGEST_DRAFTS_INTERNAL_H
#define TOOLS_INGEST_DRAFTS_INTERNAL_H

#include <stdatomic.h>
#include <sys/queue.h>

#include "cachestore/space/large_usage.h"
#include "tools/ingest/drafts.h"

struct draft {
	struct drafts *drafts;
	struct cs_draft *file;
	uint64_t id, size;
	uint64_t default_seen;	  /* stands in for a version that the source does not tell */
	_Atomic uint64_t room;	  /* the bytes that are reserved, and have not been put */
	_Atomic uint64_t charged; /* to the quota, in all */

	/* The lock guards the rest. */
	uint64_t disk_bytes; /* as last given to the running usage */
	double due;	     /* when the syncer is to take it, or INFINITY */
	bool is_whole, is_busy;
	TAILQ_ENTRY(draft) link;
};

struct drafts {
	struct cs_slots *slots;
	struct cs_quota *quota;
	double commit_seconds;
	struct cs_stop stop;
	pthread_t syncer;
	atomic_int error; /* the first of any draft */

	pthread_mutex_t lock; /* guards the rest */
	pthread_cond_t wake_syncer, released;
	TAILQ_HEAD(, draft) list;
	unsigned waiting; /* drafts that are whole, and are the syncer's to finish */
	struct cs_running_usage usage;
	struct ingest_totals totals;
	bool is_closing;
};

/* Returns 0 if a file may be stored, once any earlier draft of it has been finished. */
int drafts_check_uncached(struct drafts *drafts, uint64_t id);
/* Call this before any large file grows. */
int drafts_open_usage(struct drafts *drafts);
/* Has the syncer take the draft within that many seconds. Call with the lock. */
void draft_schedule(struct draft *draft, double seconds);
/* Gives some of what the draft was charged back to the quota. */
void draft_refund(struct draft *draft, uint64_t bytes);

#endif
