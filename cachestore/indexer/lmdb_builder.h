/*
 * Builds a new LMDB file, which has one writer and no readers. Private to cachestore/.
 *
 * The builder commits as it goes, so that its memory use stays bounded. It never syncs, so a caller
 * that keeps the file must sync it.
 *
 * Errors: 0 or a negative errno.
 */
#ifndef CACHESTORE_INDEXER_LMDB_BUILDER_H
#define CACHESTORE_INDEXER_LMDB_BUILDER_H

#include <lmdb.h>

#include "cachestore/host/base/bytes.h"
#include "cachestore/host/read/cache.h"

struct cs_lmdb_builder {
	MDB_env *env; /* NULL unless the builder is open */
	MDB_txn *txn;
	MDB_dbi dbi;
	unsigned uncommitted; /* the number of puts in `txn` */
	char path[CS_PATH_MAX];
};

/*
 * Creates the file, in place of any that is at `path`. `bytes` is roughly the most that the keys
 * and values will add up to. Close the builder even after a failure.
 */
int cs_lmdb_builder_open(struct cs_lmdb_builder *builder, const char *path, uint64_t bytes);
/* Also removes the file, unless the caller has renamed it. Accepts a zeroed or closed builder. */
void cs_lmdb_builder_close(struct cs_lmdb_builder *builder);

size_t cs_lmdb_builder_page_size(const struct cs_lmdb_builder *builder);

/* Stores a value. With `append`, the keys must come in order, and LMDB fills each page fully. */
int cs_lmdb_builder_put(struct cs_lmdb_builder *builder, struct cs_bytes key, struct cs_bytes value,
			bool append);
/* Gets a value, which is valid until the next put. -ENOENT: there is no such key. */
int cs_lmdb_builder_get(struct cs_lmdb_builder *builder, struct cs_bytes key,
			struct cs_bytes *value);
/* Writes out everything that has been put, and truncates the file after its last page. */
int cs_lmdb_builder_finish(struct cs_lmdb_builder *builder);

#endif
