/*
 * Reaches the agent, which fetches what is not cached from sources that the kernel cannot open.
 *
 * There is one for each user, dataset and set of credentials. It is the `larder` beside the shim,
 * started by whoever finds none, and it is nobody's child.
 */
#ifndef SHIM_DATASET_AGENT_H
#define SHIM_DATASET_AGENT_H

#include "shim/dataset/dataset.h"

/* Notes where the shim was loaded from, before the program changes its directory. */
void agent_locate(void);

/* The seconds of silence after which an agent counts as stopped. */
unsigned agent_timeout(void);

/* Returns a connected socket. -EAGAIN: try again in a moment. */
int agent_connect(const struct dataset *dataset);

#endif
