/* What a server has done, for its metrics. Any thread may count. */
#ifndef TOOLS_SERVE_COUNTERS_H
#define TOOLS_SERVE_COUNTERS_H

#include <stdio.h>

#include "tools/serve/files.h"

#define COUNTERS_STATUS_LIMIT 600

struct counters {
	_Atomic uint64_t replies[COUNTERS_STATUS_LIMIT]; /* by HTTP status */
	_Atomic uint64_t chunks[WIRE_STATUS_COUNT], relayed, bytes;
};

void counters_add_files(struct counters *counters, const struct files *files);
void counters_print(FILE *stream, const struct counters *counters);

#endif
