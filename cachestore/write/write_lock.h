/*
 * The right to change one dataset. It is made of file locks, so it ends with its process.
 *
 * A lease is a descriptor: closing it ends the lease. `name` is the dataset's.
 */
#ifndef CACHESTORE_WRITE_WRITE_LOCK_H
#define CACHESTORE_WRITE_WRITE_LOCK_H

#include "cachestore/host/read/cache.h"

/* -EWOULDBLOCK: it is held. A borrower is asked for it, and given a moment. */
int cs_write_lock_try(const char *cache, const char *name);
/* `purpose` stands for what the caller means to do, so that the holder can tell its like. */
int cs_write_lock_wait(const char *cache, const char *name, uint32_t purpose);
/* Whether anyone waits for it with another purpose. */
bool cs_write_lock_is_awaited(int write_lock, uint32_t purpose);

/* Takes it for the dataset's owner, while nobody else wants it. -EWOULDBLOCK: somebody does. */
int cs_write_lock_borrow(const char *cache, const char *name);
/* A borrower asks this several times a second, and then lets go. */
bool cs_write_lock_is_recalled(int write_lock);

/* Tells the writers of other datasets that this one may grow to that size. */
int cs_write_lock_set_quota(int write_lock, uint64_t bytes);
/* What the present holder has claimed, or 0. */
uint64_t cs_write_lock_get_quota(const char *cache, const char *name);

/* A holder may leave a note for whoever is waiting behind it. */
int cs_write_lock_write_note(int write_lock, const void *note, size_t length);
/* False unless the latest note has at least that length. */
bool cs_write_lock_read_note(int write_lock, void *note, size_t length);

#endif
