/* What `larder fill` prints when it is done. */
#ifndef TOOLS_CLI_OUTPUT_FILL_SUMMARY_H
#define TOOLS_CLI_OUTPUT_FILL_SUMMARY_H

#include "tools/fill/fill.h"
#include "tools/options/options.h"

/*
 * Prints any warnings about the result, and then the summary: as a line, as JSON with --json, or
 * not at all with --quiet. Returns false after reporting an error.
 */
bool fill_summary_print(const struct options *options, const struct fill_request *request,
			const struct fill_result *result, double seconds);

#endif
