/* The first half of a fill: lists the source and publishes the index. */
#ifndef TOOLS_FILL_LIST_H
#define TOOLS_FILL_LIST_H

#include "tools/fill/listing_sink.h"

/*
 * A listing that failed anywhere is not published. If that is only because shards changed under it,
 * `changed` says so.
 */
bool list_and_publish(struct fill *fill);
/* Lists it only to tell the request's `differences`. */
bool list_and_compare(struct fill *fill);

/* Its parts. */

/* In list_named.c: takes the names from the manifest, or just the archive that is the source. */
int list_named(struct listing_sink *collector);
/* In list_shards.c: adds the members of the archives that were set aside. */
int list_shards(struct listing_sink *collector);

#endif
