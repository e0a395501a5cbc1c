/*
 * The pieces that are under way, or were fetched of late. Everyone who wants a piece meanwhile gets
 * the same one, so many workers that miss one file cause one fetch. For the agent's main thread.
 */
#ifndef TOOLS_AGENT_INFLIGHT_H
#define TOOLS_AGENT_INFLIGHT_H

#include "tools/agent/fetcher.h"

struct table {
	struct fetcher *fetcher;
	size_t most;				/* pieces, each of which takes a descriptor */
	TAILQ_HEAD(table_pieces, piece) pieces; /* the latest to be used comes first */
};

void table_init(struct table *table, struct fetcher *fetcher, size_t most);

/*
 * Returns a reference on the piece that answers it, which may be done. NULL if there is no
 * memory.
 */
struct piece *table_ask(struct table *table, const struct cs_question *question);
/* Call for each piece that the fetcher hands back. False if it has been started anew. */
bool table_settle(struct table *table, struct piece *piece);
/* Forgets what is past the bounds on age, number and size. */
void table_trim(struct table *table);

#endif
