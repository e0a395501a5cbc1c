/* A web server as a source. It cannot be listed, so it needs a manifest. */
#ifndef TOOLS_SOURCE_HTTP_HTTP_SOURCE_H
#define TOOLS_SOURCE_HTTP_HTTP_SOURCE_H

/* Not a flag, which other users could read in the process's command line. */
#define HTTP_SOURCE_TOKEN_VARIABLE "LARDER_BEARER_TOKEN"

#endif
