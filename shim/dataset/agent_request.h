/*
 * Requests a file's bytes from the agent, and waits for them. It starts the agent if need be.
 *
 * Each function returns a descriptor for the caller to close. Other processes may get the same open
 * file, so its offset must not be used. The errors and the warnings are as miss.h describes them,
 * except that the caller must warn of -EMFILE and -ENFILE if it wants to.
 */
#ifndef SHIM_DATASET_AGENT_REQUEST_H
#define SHIM_DATASET_AGENT_REQUEST_H

#include "shim/dataset/miss.h"

/* Requests a range that has the byte at `offset`. The agent chooses it, and *range says which. */
int agent_request_range(const struct listed_file *listed, uint64_t offset,
			struct miss_range *range);
int agent_request_whole(const struct listed_file *listed);

#endif
