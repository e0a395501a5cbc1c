#ifndef SHIM_DATASET_CONTENT_COPY_H
#define SHIM_DATASET_CONTENT_COPY_H

#include "cachestore/host/read/reader.h"

struct version;

/* Returns a read-only descriptor on a sealed copy of packed content. -EBADMSG: damage. */
int content_copy(const struct version *version, const struct cs_open_pack *pack, uint64_t offset,
		 int flags);

int content_copy_over_pack(const struct version *version, const struct cs_extent *extent,
			   int flags);
int content_copy_fetched(const struct version *version, int fetched, int flags);

#endif
