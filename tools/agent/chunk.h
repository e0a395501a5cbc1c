/* A range of a file that is being fetched, or has been: a file in memory, as a rule. */
#ifndef TOOLS_AGENT_CHUNK_H
#define TOOLS_AGENT_CHUNK_H

#include <sys/queue.h>

#include "cachestore/host/base/hash.h"
#include "cachestore/host/runtime/miss_protocol.h"
#include "tools/transfer/engine.h"

/* Large files are fetched in blocks of this size, unless all of one is needed at once. */
#define PIECE_BLOCK CS_CHECKSUM_BLOCK

struct piece {
	struct order order; /* its `error` is the piece's, once that is done */
	atomic_uint refs;

	struct cs_entry entry; /* with an id of 0 for a whole shard */
	struct cs_shard holder;
	uint64_t offset, length;
	int fd;
	bool in_memory;
	struct piece *shard; /* that a member without an offset is to be taken from */
	char why[SOURCE_WHY_MAX];

	/* For the agent's main thread. */
	bool done;
	bool from_peer_only; /* it is a member without an offset, whose shard is fetched if this
				fails */
	unsigned streak;     /* how many blocks before it were read in turn */
	double used_at;
	TAILQ_ENTRY(piece) link;

	/* For the fetcher, and then the keeper. */
	STAILQ_ENTRY(piece) queue_link;
	char text[];
};

STAILQ_HEAD(piece_queue, piece);

/* Copies what the question points to, and takes its file but not its range. NULL if there is no
 * memory. */
struct piece *piece_create(const struct cs_question *question, uint64_t offset, uint64_t length);
/* Readies one that has failed to be fetched anew. */
void piece_reset(struct piece *piece);
struct piece *piece_share(struct piece *piece);
/* Accepts NULL. */
void piece_put(struct piece *piece);

/*
 * Gives it somewhere to put its bytes. These two make an error the piece's too, except for a lack
 * of descriptors, after which it can be opened again.
 */
int piece_open(struct piece *piece, const struct cs_dataset *dataset);
int piece_write(struct piece *piece, const char *data, size_t length, uint64_t at);
/* Keeps the first error. `why` may be NULL. Returns `rc`. */
int piece_fail(struct piece *piece, int rc, const char *why);

#endif
