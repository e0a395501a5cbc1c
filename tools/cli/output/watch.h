/* The display of `larder status --watch`. */
#ifndef TOOLS_CLI_OUTPUT_WATCH_H
#define TOOLS_CLI_OUTPUT_WATCH_H

#include "tools/dataset/dataset_status.h"

/*
 * Prints the rates of the dataset called `name`, or of all datasets if that is NULL, every
 * `interval` seconds. It returns only if the cache cannot be read, which it reports, or if stdout
 * cannot be written.
 */
void watch_cache(const struct cs_cache *cache, const char *name, double interval, bool as_json);

#endif
