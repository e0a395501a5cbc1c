/* What a server has done, for its metrics. Any thread may count. */
#ifndef TOOLS_SERVE_METER_H
#define TOOLS_SERVE_METER_H

#include <stdio.h>

#include "tools/serve/files.h"

#define METER_STATUS_LIMIT 600

struct meter {
	_Atomic uint64_t replies[METER_STATUS_LIMIT]; /* by HTTP status */
	_Atomic uint64_t pieces[WIRE_STATUS_COUNT], relayed, bytes;
};

void meter_count_files(struct meter *meter, const struct files *files);
void meter_print(FILE *stream, const struct meter *meter);

#endif
