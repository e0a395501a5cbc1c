/* What `larder fill` prints when it is done. */
#ifndef TOOLS_CLI_SUMMARY_H
#define TOOLS_CLI_SUMMARY_H

#include "tools/cli/options.h"
#include "tools/fill/fill.h"

/* As a line, as JSON or not at all, by the options. Reports its own errors. */
bool summary_print(const struct options *options, const struct fill_request *request,
		   const struct fill_result *result, double seconds);

#endif
