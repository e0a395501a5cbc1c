/*
 * Puts what the agent has fetched into the cache, while there is room. It has a thread of its own,
 * so that no miss waits for a sync, a write_lock or an eviction: what it cannot take in time is not
 * kept.
 */
#ifndef TOOLS_AGENT_CACHE_WRITER_H
#define TOOLS_AGENT_CACHE_WRITER_H

#include "tools/agent/agent.h"
#include "tools/agent/chunk.h"

struct cache_writer;

/* `most` pieces may wait. NULL if it cannot be started; the other functions accept that. */
struct cache_writer *cache_writer_open(const struct agent_settings *settings, size_t most);
/* Keeps what is waiting, if it can do that at once. */
void cache_writer_close(struct cache_writer *writer);

/* Takes a reference on a piece that was fetched whole. */
void cache_writer_offer(struct cache_writer *writer, struct chunk *chunk);

#endif
