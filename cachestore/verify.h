/* Finds the bits that have rotted on the local disk. Readers may run throughout. */
#ifndef CACHESTORE_VERIFY_H
#define CACHESTORE_VERIFY_H

#include "cachestore/index.h"
#include "cachestore/slots.h"

/*
 * Reads every cached file against its checksum. One that fails is no longer cached, and `lost` is
 * told its path. `slots` is writable, and the caller holds the dataset's lease.
 */
int cs_verify(const struct cs_index *index, struct cs_slots *slots,
	      void (*lost)(const char *path, void *arg), void *arg);

#endif
