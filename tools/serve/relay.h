/* Fetches for a client what the server has listed but not cached. Nothing of it is kept. */
#ifndef TOOLS_SERVE_RELAY_H
#define TOOLS_SERVE_RELAY_H

#include "tools/serve/files.h"

/*
 * Tries the chunks that are WIRE_UNCACHED, sets their status, and returns how many it got. Calls
 * may overlap. Each source that it opens stays open, with its connections and credentials.
 */
size_t relay_fetch(const struct exported *exported, struct files_chunk *chunks, size_t count);

#endif
