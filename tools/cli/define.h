/* Works out a dataset's definition from a command line, and from what the cache knows of it. */
#ifndef TOOLS_CLI_DEFINE_H
#define TOOLS_CLI_DEFINE_H

#include "tools/cli/options.h"
#include "tools/fill/fill.h"

/* Sets the request's definition. Reports what is wrong, and changes nothing on disk. */
bool define_dataset(struct fill_request *request, const struct options *options);

#endif
