/*
 * Reaches the agent, which fetches what is not cached from sources that the kernel cannot open.
 *
 * There is one for each user, dataset and set of credentials. It is the `larder` beside the shim,
 * started by whoever finds none, and it is nobody's child.
 */
#ifndef SHIM_DATASET_AGENT_H
#define SHIM_DATASET_AGENT_H

#include <sys/socket.h>
#include <sys/un.h>

#include "shim/dataset/dataset.h"

/* Notes where the shim was loaded from, before the program changes its directory. */
void agent_locate(void);

struct agent_address {
	struct sockaddr_un socket;
	socklen_t length;
};

int agent_start(const struct agent_address *address, const struct cs_dataset *dataset);

#endif
