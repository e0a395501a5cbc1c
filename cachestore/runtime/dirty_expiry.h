/*
 * Drops the dirty marks that a fill's listing has taken in; see
 * cachestore/host/runtime/dirty_set.h.
 */
#ifndef CACHESTORE_RUNTIME_DIRTY_EXPIRY_H
#define CACHESTORE_RUNTIME_DIRTY_EXPIRY_H

#include "cachestore/host/runtime/dirty_set.h"

/* Call before listing. Returns a ticket for cs_dirty_set_expire(). */
uint32_t cs_dirty_set_begin_listing(struct cs_dirty_set *dirty);
/* Drops the marks that the listing has taken in. Call once it is published and announced. */
void cs_dirty_set_expire(struct cs_dirty_set *dirty, uint32_t ticket);

#endif
