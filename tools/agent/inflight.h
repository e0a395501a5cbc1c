/*
 * The pieces that are under way, or were fetched of late. Everyone who wants a piece meanwhile gets
 * the same one, so many workers that miss one file cause one fetch. For the agent's main thread.
 */
#ifndef TOOLS_AGENT_INFLIGHT_H
#define TOOLS_AGENT_INFLIGHT_H

#include "tools/agent/fetcher.h"

struct inflight {
	struct fetcher *fetcher;
	size_t most;				   /* pieces, each of which takes a descriptor */
	TAILQ_HEAD(inflight_pieces, chunk) chunks; /* the latest to be used comes first */
};

void inflight_init(struct inflight *table, struct fetcher *fetcher, size_t most);

/*
 * Returns a reference on the piece that answers it, which may be done. NULL if there is no
 * memory.
 */
struct chunk *inflight_get(struct inflight *table, const struct cs_miss_request *request);
/* Call for each piece that the fetcher hands back. False if it has been started anew. */
bool inflight_finish(struct inflight *table, struct chunk *chunk);
/* Forgets what is past the bounds on age, number and size. */
void inflight_trim(struct inflight *table);

#endif
