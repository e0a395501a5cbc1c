/* The first half of a fill: lists the source and publishes the index. */
#ifndef TOOLS_FILL_LIST_H
#define TOOLS_FILL_LIST_H

#include "cachestore/update.h"
#include "tools/fill/fill.h"

/* Reports its own errors. A listing that failed anywhere is not published. */
bool list_and_publish(const struct fill_request *request, struct source *source,
		      struct cs_update *update, struct fill_result *result);

#endif
