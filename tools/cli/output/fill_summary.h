/* What `larder fill` prints when it is done. */
#ifndef TOOLS_CLI_OUTPUT_FILL_SUMMARY_H
#define TOOLS_CLI_OUTPUT_FILL_SUMMARY_H

#include "tools/fill/fill.h"
#include "tools/options/options.h"

/* As a line, as JSON or not at all, by the options. Reports its own errors. */
bool fill_summary_print(const struct options *options, const struct fill_request *request,
			const struct fill_result *result, double seconds);

#endif
