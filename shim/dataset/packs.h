/* The packs that this process has open, for all catalogs and threads. */
#ifndef SHIM_DATASET_PACKS_H
#define SHIM_DATASET_PACKS_H

#include "cachestore/host/read/pack_cache.h"

extern const struct cs_pack_cache packs_cache;

/* Closes idle packs and the fd cache, for a program that is out of descriptors. True if any. */
bool packs_drop_idle(void);

#endif
