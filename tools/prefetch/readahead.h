/*
 * Pulls cached files into the page cache, many at a time: through io_uring, or else by advice to
 * the kernel. It is only a help, so it has no errors. Threads: calls must not overlap.
 */
#ifndef TOOLS_PREFETCH_READAHEAD_H
#define TOOLS_PREFETCH_READAHEAD_H

#include "cachestore/host/read/slots.h"

struct readahead;

/* NULL if there is no memory. The other functions accept that. */
struct readahead *readahead_open(struct cs_slots *slots, bool may_use_uring);
/* Waits for what is under way. */
void readahead_close(struct readahead *warmer);

/* Of a large file it takes only the start, since the kernel reads ahead from there. */
void readahead_add(struct readahead *warmer, const struct cs_entry *entry);
/* Starts all that has been added. */
void readahead_flush(struct readahead *warmer);
/* Closes the packs that have been removed, so that their space returns. */
void readahead_drop_removed(struct readahead *warmer);

#endif
