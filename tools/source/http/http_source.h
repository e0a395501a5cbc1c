/* What the rest of the program knows of a plain web server as a source. */
#ifndef TOOLS_SOURCE_HTTP_HTTP_SOURCE_H
#define TOOLS_SOURCE_HTTP_HTTP_SOURCE_H

/* The token has no flag, since other users can read a process's command line. */
#define HTTP_SOURCE_TOKEN_VARIABLE "LARDER_BEARER_TOKEN"

#endif
