/*
 * Fetches from a dataset's source, for a client, the files that the server has listed but has not
 * cached. The server does not store them.
 *
 * Threads: calls may overlap.
 */
#ifndef TOOLS_SERVE_RELAY_H
#define TOOLS_SERVE_RELAY_H

#include "tools/serve/files.h"

/*
 * Fetches the chunks whose status is WIRE_UNCACHED, sets their status, and returns how many it got.
 * The source stays open, with its connections and credentials, until a fill changes the dataset.
 */
size_t relay_fetch(const struct exported *exported, struct files_chunk *chunks, size_t count);

#endif
