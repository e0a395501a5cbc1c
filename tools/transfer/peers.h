/*
 * Fetches files from the other nodes of a pool, each from the node that owns it. A peer that is
 * down, slow or wrong is left alone for a while, and its files go to the source.
 *
 * Threads: everything but open and close may overlap. The fetching is done by workers of its own.
 */
#ifndef TOOLS_TRANSFER_PEERS_H
#define TOOLS_TRANSFER_PEERS_H

#include "cachestore/space/pool_partition.h"
#include "tools/source/common/source.h"

#define PEERS_TIMEOUT 2.0 /* seconds, by default */

struct peers;

/*
 * Returns NULL if the dataset is in no pool, if there is no valid token, or if there is no memory.
 * `definition` must outlive the result.
 */
struct peers *peers_open(const struct cs_definition *definition, double timeout);
/* Every fetch must have been given back. Accepts NULL. */
void peers_close(struct peers *peers);

/* Whether the file should be fetched from a peer. Accepts NULL, and a file without a path. */
bool peers_should_fetch(const struct peers *peers, struct named_file file);
/*
 * Takes a fetch of such a file. It gives the fetch back to `requests`, on any thread and perhaps
 * before it returns, with one of these results:
 *
 *   0               The peer has sent the bytes.
 *   SOURCE_AGAIN    The peer has not. `named` is cleared, so that the source is tried next.
 *   -ENODATA        The peer has not, and the file is a member that has no offset in its shard.
 *   SOURCE_CHANGED  The rest of a long range was no longer wanted.
 */
void peers_fetch(struct peers *peers, struct request_queue *requests, struct fetch *fetch);

/* Whether any peer has responded that the token is wrong. */
bool peers_refuse_token(const struct peers *peers);

/* Sends an empty request to one node. Returns false, with `why`, unless it serves this dataset. */
bool peers_probe(struct peers *peers, unsigned node, char why[SOURCE_WHY_MAX]);

#endif
