/*
 * Examines the cached copy of a chunk that a job has asked for. The job may have found that copy
 * damaged, or may merely have been a moment too early, so the request itself proves nothing.
 *
 * Threads: this belongs to the cache writer's thread, which holds the dataset's write lock.
 */
#ifndef TOOLS_AGENT_REPAIR_H
#define TOOLS_AGENT_REPAIR_H

#include "cachestore/host/read/slots.h"
#include "tools/agent/chunk.h"

struct repair {
	struct cs_slots *slots;
	int write_lock; /* a long repair stops if this is recalled */
	char *buffer;	/* of CS_LARGE_MIN bytes */
};

/*
 * Checks the copy that `slot` names, or with an empty slot the partial file. It mends a large file
 * from the chunk if it can. Returns true only if the copy is sure to be damaged still.
 */
bool repair_finds_copy_lost(const struct repair *repair, const struct chunk *chunk,
			    struct cs_slot slot);
/* Returns whether the chunk's file is partial, and its spans are of another version. */
bool repair_finds_part_outdated(const struct cs_dataset *dataset, const struct chunk *chunk);

#endif
