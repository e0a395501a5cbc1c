/*
 * Checks the ranges of a large file that has no table, as format 1 stored it. The server may not
 * write one, so it reads such a file whole when it is first wanted, and remembers its checksums.
 *
 * Threads: calls may overlap.
 */
#ifndef TOOLS_SERVE_UNCONVERTED_H
#define TOOLS_SERVE_UNCONVERTED_H

#include "cachestore/host/read/slots.h"

/* As cs_reader_read(), for a file whose slot has been mapped. */
int unconverted_read(const struct cs_slots *slots, const struct cs_entry *entry, char *data,
		     size_t length, uint64_t offset);

#endif
