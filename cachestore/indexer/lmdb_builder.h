/*
 * A new LMDB file with one writer and no readers. Private to cachestore/.
 *
 * It commits as it goes, so that memory stays bounded, and never syncs.
 */
#ifndef CACHESTORE_INDEXER_LMDB_BUILDER_H
#define CACHESTORE_INDEXER_LMDB_BUILDER_H

#include <lmdb.h>

#include "cachestore/host/base/bytes.h"
#include "cachestore/host/read/cache.h"

struct cs_lmdb_builder {
	MDB_env *env;
	MDB_txn *txn;
	MDB_dbi dbi;
	unsigned uncommitted;
	char path[CS_PATH_MAX];
};

/* `bytes` is about the most that will be put, in keys and values. Close it even on failure. */
int cs_lmdb_builder_open(struct cs_lmdb_builder *builder, const char *path, uint64_t bytes);
/* Removes the file, unless it has been renamed. Accepts a zeroed or closed draft. */
void cs_lmdb_builder_close(struct cs_lmdb_builder *builder);

/* With `append`, keys must come in order, and pages are filled to the brim. */
int cs_lmdb_builder_put(struct cs_lmdb_builder *builder, struct cs_bytes key, struct cs_bytes value,
			bool append);
/* The value lasts until the next put. -ENOENT: no such key. */
int cs_lmdb_builder_get(struct cs_lmdb_builder *builder, struct cs_bytes key,
			struct cs_bytes *value);
/* Writes out all that has been put, and ends the file after its last page. */
int cs_lmdb_builder_finish(struct cs_lmdb_builder *builder);

#endif
