#ifndef SHIM_DATASET_AGENT_REQUEST_H
#define SHIM_DATASET_AGENT_REQUEST_H

#include "shim/dataset/miss.h"

int agent_request(const struct version *version, uint64_t offset, bool whole,
		  struct miss_range *range);

#endif
