/*
 * Stores the chunks that the agent has fetched in the cache, as long as they fit. It has a thread
 * of its own, so that no miss waits for a sync, the write lock or an eviction. A chunk that it
 * cannot take in time is not stored.
 *
 * Threads: only the agent's main thread calls these functions.
 */
#ifndef TOOLS_AGENT_CACHE_WRITER_H
#define TOOLS_AGENT_CACHE_WRITER_H

#include "tools/agent/agent.h"
#include "tools/agent/chunk.h"

struct cache_writer;

/* Up to `max_queued` chunks may wait. Returns NULL on failure, which the other functions accept. */
struct cache_writer *cache_writer_open(const struct agent_settings *settings, size_t max_queued);
/* First stores the queued chunks, unless it would have to wait for the write lock. */
void cache_writer_close(struct cache_writer *writer);

/* Queues a chunk that was fetched without error, with a reference of its own, unless it is full. */
void cache_writer_offer(struct cache_writer *writer, struct chunk *chunk);

#endif
