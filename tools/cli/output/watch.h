#ifndef TOOLS_CLI_OUTPUT_WATCH_H
#define TOOLS_CLI_OUTPUT_WATCH_H

#include "tools/dataset/dataset_status.h"

/*
 * Shows the rates of the dataset of that name, or with NULL of all, every so many seconds. Returns
 * only when the cache cannot be read, which it reports, or stdout cannot be written.
 */
void watch_cache(const struct cs_cache *cache, const char *name, double interval, bool as_json);

#endif
