/*
 * Lets a fill drop the dirty marks that its listing makes unnecessary. A mark says that the index
 * is out of date for a name, so it can go once a listing that started after the write has been
 * published. cachestore/host/runtime/dirty_set.h describes the marks.
 */
#ifndef CACHESTORE_RUNTIME_DIRTY_EXPIRY_H
#define CACHESTORE_RUNTIME_DIRTY_EXPIRY_H

#include "cachestore/host/runtime/dirty_set.h"

/*
 * Call this before the listing starts. Returns a ticket for cs_dirty_set_expire(). The ticket is 0,
 * and expires nothing, if a job is in the middle of a write or the set cannot be changed.
 * Otherwise this also mends the table, so that no damage is left once the ticket has been used.
 */
uint32_t cs_dirty_set_begin_listing(struct cs_dirty_set *dirty);
/*
 * Drops the marks that were made before the ticket was issued. Call this only once the listing has
 * been published and announced, or a job could go on serving the old index without the marks.
 */
void cs_dirty_set_expire(struct cs_dirty_set *dirty, uint32_t ticket);

#endif
