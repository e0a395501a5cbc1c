/* A range of a file that is being fetched, or has been: a file in memory, as a rule. */
#ifndef TOOLS_AGENT_CHUNK_H
#define TOOLS_AGENT_CHUNK_H

#include <sys/queue.h>

#include "cachestore/host/base/hash.h"
#include "cachestore/host/runtime/miss_protocol.h"
#include "tools/transfer/engine.h"

/* Large files are fetched in blocks of this size, unless all of one is needed at once. */
#define CHUNK_BLOCK_SIZE CS_CHECKSUM_BLOCK

struct chunk {
	struct transfer transfer; /* its `error` is the piece's, once that is done */
	atomic_uint refs;

	struct cs_entry entry; /* with an id of 0 for a whole shard */
	struct cs_shard source_file;
	uint64_t offset, length;
	int fd;
	bool in_memory;
	struct chunk *shard; /* that a member without an offset is to be taken from */
	char why[SOURCE_WHY_MAX];

	/* For the agent's main thread. */
	bool done;
	bool from_peer_only; /* it is a member without an offset, whose shard is fetched if this
				fails */
	unsigned streak;     /* how many blocks before it were read in turn */
	double used_at;
	TAILQ_ENTRY(chunk) link;

	/* For the fetcher, and then the writer. */
	STAILQ_ENTRY(chunk) queue_link;
	char text[];
};

STAILQ_HEAD(chunk_queue, chunk);

/* Copies what the request points to, and takes its file but not its range. NULL if there is no
 * memory. */
struct chunk *chunk_create(const struct cs_miss_request *request, uint64_t offset, uint64_t length);
/* Readies one that has failed to be fetched anew. */
void chunk_reset(struct chunk *chunk);
struct chunk *chunk_get(struct chunk *chunk);
/* Accepts NULL. */
void chunk_put(struct chunk *chunk);

/*
 * Gives it somewhere to put its bytes. These two make an error the piece's too, except for a lack
 * of descriptors, after which it can be opened again.
 */
int chunk_open(struct chunk *chunk, const struct cs_dataset *dataset);
int chunk_write(struct chunk *chunk, const char *data, size_t length, uint64_t at);
/* Keeps the first error. `why` may be NULL. Returns `rc`. */
int chunk_fail(struct chunk *chunk, int rc, const char *why);

#endif
