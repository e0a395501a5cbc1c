/*
 * Starts the agent, the process that fetches and stores files that are not cached.
 *
 * There is one agent for each user, dataset and set of credentials. It is the `larder` program that
 * was installed with the shim, and the first process that needs it starts it. It is not that
 * process's child. agent_socket.h connects to it, and agent_request.h sends it requests.
 */
#ifndef SHIM_DATASET_AGENT_H
#define SHIM_DATASET_AGENT_H

#include <sys/socket.h>
#include <sys/un.h>

#include "shim/dataset/dataset.h"

/* Notes where the shim was loaded from. Call it before the program can change its directory. */
void agent_locate(void);

/* The name on which an agent listens. */
struct agent_address {
	struct sockaddr_un socket;
	socklen_t length;
};

/*
 * Starts an agent that listens on `address`. It also returns 0 if another process has just bound
 * that name. -ENOENT: the `larder` program was not found.
 */
int agent_start(const struct agent_address *address, const struct cs_dataset *dataset);

#endif
