#ifndef TOOLS_CLI_OUTPUT_METRICS_H
#define TOOLS_CLI_OUTPUT_METRICS_H

#include <stdio.h>

#include "tools/dataset/dataset_status.h"

/* Writes how a cache stands in Prometheus's text format. */
void metrics_print(FILE *stream, const struct status_list *statuses, const struct cs_cache *cache);

#endif
