/* Pins a cache's datasets for `larder run --pin`, so that the job keeps its snapshots. */
#ifndef TOOLS_JOB_PIN_H
#define TOOLS_JOB_PIN_H

#include "tools/options/options.h"

/*
 * Pins every dataset in the cache. It leaves descriptors open and sets a variable, for the job to
 * inherit through exec. Returns false after reporting an error. An empty cache, or a damaged
 * dataset, gets only a warning.
 */
bool pin_datasets(const struct options *options);

#endif
