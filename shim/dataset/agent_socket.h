#ifndef SHIM_DATASET_AGENT_SOCKET_H
#define SHIM_DATASET_AGENT_SOCKET_H

#include "shim/dataset/dataset.h"

/* The seconds of silence after which an agent counts as stopped. */
unsigned agent_timeout(void);

/* Returns a connected socket. -EAGAIN: try again in a moment. */
int agent_connect(const struct dataset *dataset);

#endif
