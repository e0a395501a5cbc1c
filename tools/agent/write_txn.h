/* A stretch of time in which the agent has borrowed a dataset's lease, and stores pieces. */
#ifndef TOOLS_AGENT_WRITE_TXN_H
#define TOOLS_AGENT_WRITE_TXN_H

#include "tools/agent/agent.h"
#include "tools/agent/chunk.h"

struct session;

/* -EWOULDBLOCK: someone has or wants the lease. -ESTALE: it is another dataset now. */
int session_open(struct session **out, const struct agent_settings *settings);
/* A large file that lacks any block is given up. Accepts NULL. */
void session_close(struct session *session);

/* Returns 1 if the piece was taken, and 0 if not. An error, STORE_NO_ROOM too, ends the session. */
int session_keep(struct session *session, const struct piece *piece);
/* Whether a large file still lacks blocks. */
bool session_has_drafts(const struct session *session);
/* Whether it is to be closed, for someone who wants the lease. */
bool session_is_recalled(const struct session *session);

#endif
