/*
 * A Bloom filter of the components of every dataset's prefix. It lets a call on an unrelated path
 * pass through without taking a reference on the catalog. All calls may overlap.
 */
#ifndef SHIM_DATASET_PREFIX_FILTER_H
#define SHIM_DATASET_PREFIX_FILTER_H

#include "shim/base/shim.h"

/* Adds each component of an absolute path. Nothing is ever removed. */
void prefix_filter_add(const char *prefix);
/* Returns false only if no prefix has a component of that name. */
bool prefix_filter_may_have(const char *name, size_t length);

#endif
