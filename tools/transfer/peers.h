/*
 * Asks the other nodes of a pool for the files that they own, on threads of its own. A peer that is
 * dead, slow or wrong is left alone for a while, and its files go to the source.
 */
#ifndef TOOLS_TRANSFER_PEERS_H
#define TOOLS_TRANSFER_PEERS_H

#include "cachestore/read/pool_partition.h"
#include "tools/source/common/source.h"

#define PEERS_TIMEOUT 2.0 /* seconds, by default */

struct peers;

/* NULL if the dataset is in no pool, or there is no token. `definition` must outlive it. */
struct peers *peers_open(const struct cs_definition *definition, double timeout);
/* It must hold no fetch. Accepts NULL. */
void peers_close(struct peers *peers);

/* Whether a file is another node's to send. Accepts NULL, and a file without a path. */
bool peers_own(const struct peers *peers, struct named_file file);
/*
 * Takes a fetch of such a file, and gives it back to the feed: with 0; or with `named` cleared, and
 * SOURCE_AGAIN for the source to try; or with -ENODATA for a member that has no offset in its
 * shard.
 */
void peers_fetch(struct peers *peers, struct request_queue *feed, struct fetch *fetch);

/* Whether any has answered that the token is wrong. */
bool peers_refuse_token(const struct peers *peers);

/* Asks one member for nothing. False, with `why` set, unless it would answer for this dataset. */
bool peers_probe(struct peers *peers, unsigned member, char why[SOURCE_WHY_MAX]);

#endif
