/* The packs that this process has open. All catalogs and threads share them. */
#ifndef SHIM_DATASET_PACKS_H
#define SHIM_DATASET_PACKS_H

#include "cachestore/host/read/pack_cache.h"

extern const struct cs_pack_cache packs_cache;

/*
 * Closes the packs that nobody is reading, and empties the fd cache, for a program that is out of
 * descriptors. Returns whether it closed anything.
 */
bool packs_drop_idle(void);

#endif
