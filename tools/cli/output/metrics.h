/* The metrics of a cache, which `larder status --prometheus` prints and `larder serve` offers. */
#ifndef TOOLS_CLI_OUTPUT_METRICS_H
#define TOOLS_CLI_OUTPUT_METRICS_H

#include <stdio.h>

#include "tools/dataset/dataset_status.h"

/* Writes the metrics of the cache and of those datasets, in Prometheus's text format. */
void metrics_print(FILE *stream, const struct status_list *statuses, const struct cs_cache *cache);

#endif
