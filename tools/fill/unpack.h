/* Stores the missing members of the shards that are in the spool. */
#ifndef TOOLS_FILL_UNPACK_H
#define TOOLS_FILL_UNPACK_H

#include "cachestore/write/missing_members.h"
#include "cachestore/write/spool.h"
#include "tools/ingest/ingest.h"
#include "tools/util/progress.h"

struct unpack_input {
	const char *source_name; /* for messages */
	bool is_root;		 /* as in struct extract */
	const struct cs_definition *definition;
	const struct cs_index *index;
	const struct cs_spool *spool;
	struct cs_missing_members *members; /* those to store; NULL for none */
	struct cs_quota *quota;		    /* gets back the space of each shard */
	struct ingest *ingest;
	struct progress *progress;
};

/* These count members. */
struct unpack_result {
	uint64_t stored;
	uint64_t failed; /* each has been reported, by itself or with its shard */
};

/*
 * Unpacks each shard that is in the spool, and removes it from there. Returns 0 or an error of the
 * cache, and sets `out` either way.
 */
int unpack_spooled(const struct unpack_input *in, struct unpack_result *out);

#endif
