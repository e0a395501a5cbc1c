/* Turns a failure in libcurl into an errno and a reason that a user can act on. */
#ifndef TOOLS_NET_HTTP_ERROR_H
#define TOOLS_NET_HTTP_ERROR_H

#include <curl/curl.h>

#define HTTP_WHY_MAX 160

/*
 * Writes the reason why the request on `easy` ended with `code`, and returns a negative errno.
 * `status` is that of the latest reply, or 0 if none began.
 */
int http_error_explain(char why[HTTP_WHY_MAX], CURL *easy, CURLcode code, long status);

#endif
