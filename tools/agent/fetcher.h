/* Fetches pieces, on threads of its own. It lasts as long as the process. */
#ifndef TOOLS_AGENT_FETCHER_H
#define TOOLS_AGENT_FETCHER_H

#include <pthread.h>

#include "tools/agent/agent.h"
#include "tools/agent/chunk.h"

struct fetcher {
	struct transfer_queue orders;
	const struct cs_dataset *dataset;
	const char *archive;	    /* as in struct fill */
	int wakeup_fd;		    /* an eventfd, written when a piece has ended */
	char fault[SOURCE_WHY_MAX]; /* if nothing can be fetched, why */

	char tree[PATH_MAX], archive_name[PATH_MAX];
	struct tuner tuner;
	struct engine_job job;
	struct engine *engine;

	/* For the agent's main thread. */
	struct chunk_queue deferred; /* for want of descriptors */
	size_t under_way, most_under_way;
	double moved_at; /* when a piece was last started, or none was waiting to be */

	pthread_mutex_t lock; /* guards the rest */
	struct chunk_queue waiting, ended;
};

/* With a NULL dataset, or a source that cannot be opened, every piece fails. */
int fetcher_start(struct fetcher *fetcher, const struct agent_settings *settings,
		  const struct cs_dataset *dataset);

/*
 * Takes a reference on it. A member without an offset has its `shard`, fetched, unless that is
 * local.
 */
void fetcher_add(struct fetcher *fetcher, struct chunk *chunk);
/* Starts the pieces that have had to wait for descriptors. Call whenever some may have returned. */
void fetcher_start_deferred(struct fetcher *fetcher);
/* Whether the source's files can be opened as they are. */
bool fetcher_is_local(const struct fetcher *fetcher);
/* A mistake that keeps it from using the pool, or "". */
const char *fetcher_complaint(const struct fetcher *fetcher);
/* Hands back a piece that has ended, well or not, with that reference. NULL if there is none. */
struct chunk *fetcher_collect(struct fetcher *fetcher);

/* In member.c: reads a shard up to such a member. Any error is the piece's. */
void member_extract(const struct fetcher *fetcher, struct chunk *chunk);

#endif
