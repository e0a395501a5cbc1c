/* The packs that this process has open: a bounded set, shared by all views and threads. */
#ifndef SHIM_DATASET_PACKS_H
#define SHIM_DATASET_PACKS_H

#include "cachestore/host/read/dataset.h"
#include "shim/fd/private_fd.h"

/* Each has a cache line to itself, since every open counts a reference. */
struct pack {
	_Alignas(64) atomic_uint refs; /* one is the set's, while `listed` */
	struct private_fd own;
	uint64_t dataset_seed;
	uint32_t number, alignment;
	_Atomic uint64_t size; /* when it was last looked at */
	bool taken, listed;    /* guarded by the lock */
};

/* Errors are those of cs_pack_open(), and -EMFILE when every open pack is in use. */
int pack_get(struct pack **out, const struct cs_dataset *dataset, uint32_t number);
/* Accepts NULL. */
void pack_put(struct pack *pack);

/* Whether the pack reaches to `end`. With `afresh`, it does not trust what it saw before. */
bool pack_reaches(struct pack *pack, uint64_t end, bool afresh);
/* Reads all of a range. -EFAULT is the caller's fault; any other error is damage. */
int pack_read(const struct pack *pack, void *data, size_t length, uint64_t offset);

/* Closes each pack that a fill has removed, now or when its last file is, so its space returns. */
void packs_drop_removed(void);
/* Closes idle packs and spares, for a program that is out of descriptors. True if any. */
bool packs_drop_idle(void);

#endif
