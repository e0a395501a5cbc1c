/* Starts the whole copy of a large file from the part of it that the cache has. */
#ifndef TOOLS_AGENT_REUSE_H
#define TOOLS_AGENT_REUSE_H

#include "tools/agent/chunk.h"

/*
 * Copies the stored spans into an open chunk that is all of a large file, and limits its transfer
 * to the others. Returns false if nothing is left to fetch, or the chunk has failed.
 */
bool reuse_stored_spans(struct chunk *chunk, const struct cs_dataset *dataset);

#endif
