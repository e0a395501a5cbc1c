/*
 * The right to change one dataset. It is a flock, so it ends with its process.
 *
 * A holder may leave a note for whoever is waiting behind it.
 */
#ifndef CACHESTORE_LEASE_H
#define CACHESTORE_LEASE_H

#include "cachestore/cache.h"

/* Returns a descriptor: closing it ends the lease. -EWOULDBLOCK: it is held, and `wait` is off. */
int cs_lease_take(const char *cache, const char *prefix, bool wait);

int cs_lease_write_note(int lease, const void *note, size_t length);
/* False unless the latest note has at least that length. */
bool cs_lease_read_note(int lease, void *note, size_t length);

#endif
