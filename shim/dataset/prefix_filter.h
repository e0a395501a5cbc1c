#ifndef SHIM_DATASET_PREFIX_FILTER_H
#define SHIM_DATASET_PREFIX_FILTER_H

#include "shim/base/shim.h"

void prefix_filter_add(const char *prefix);
bool prefix_filter_may_have(const char *name, size_t length);

#endif
