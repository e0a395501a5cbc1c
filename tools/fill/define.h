/* Works out a dataset's definition from a command line, and from what the cache knows of it. */
#ifndef TOOLS_FILL_DEFINE_H
#define TOOLS_FILL_DEFINE_H

#include "tools/fill/fill.h"
#include "tools/options/options.h"

/* Sets the request's definition. Reports what is wrong, and changes nothing on disk. */
bool define_dataset(struct fill_request *request, const struct options *options);

#endif
