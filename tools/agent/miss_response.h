/*
 * Sends the agent's responses to the shim. A failure to send is ignored: the shim has then either
 * gone, or will send its request again.
 */
#ifndef TOOLS_AGENT_MISS_RESPONSE_H
#define TOOLS_AGENT_MISS_RESPONSE_H

#include "tools/agent/fetcher.h"

/* Sends the result of a chunk that is done: a descriptor on its bytes, or its error. */
void miss_response_send(int socket, const struct chunk *chunk, const struct fetcher *fetcher);
/* Sends -EINPROGRESS or -EBUSY, which are not results; see struct cs_miss_response. */
void miss_response_send_status(int socket, int status);

#endif
