/* A stretch of time in which the agent has borrowed a dataset's write_lock, and stores pieces. */
#ifndef TOOLS_AGENT_WRITE_TXN_H
#define TOOLS_AGENT_WRITE_TXN_H

#include "tools/agent/agent.h"
#include "tools/agent/chunk.h"

struct write_txn;

/* -EWOULDBLOCK: someone has or wants the write_lock. -ESTALE: it is another dataset now. */
int write_txn_open(struct write_txn **out, const struct agent_settings *settings);
/* A large file that lacks any block is given up. Accepts NULL. */
void write_txn_close(struct write_txn *txn);

/* Returns 1 if the piece was taken, and 0 if not. An error, INGEST_NO_ROOM too, ends the txn.
 */
int write_txn_store(struct write_txn *txn, const struct chunk *chunk);
/* Whether a large file still lacks blocks. */
bool write_txn_has_drafts(const struct write_txn *txn);
/* Whether it is to be closed, for someone who wants the write_lock. */
bool write_txn_is_recalled(const struct write_txn *txn);

#endif
