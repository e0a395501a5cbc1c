/* A web server as a source. It cannot be listed, so it needs a manifest. */
#ifndef TOOLS_SOURCE_HTTP_HTTP_SOURCE_H
#define TOOLS_SOURCE_HTTP_HTTP_SOURCE_H

#include "tools/source/common/source.h"

/* Not a flag, which other users could read in the process's command line. */
#define HTTP_SOURCE_TOKEN_VARIABLE "LARDER_BEARER_TOKEN"

int http_source_open(struct source **out, const char *url, const struct source_tuning *tuning);

#endif
