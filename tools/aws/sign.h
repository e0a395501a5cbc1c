/*
 * Signs S3 requests that have no body, by AWS Signature Version 4. libcurl can sign too, but its
 * signing differs between releases, and cannot allow for a local clock that is wrong.
 *
 * Threads: calls for different requests may overlap.
 */
#ifndef TOOLS_AWS_SIGN_H
#define TOOLS_AWS_SIGN_H

#include "tools/aws/credentials.h"
#include "tools/net/http.h"

#define SIGN_REGION_MAX 64
#define SIGN_DEFAULT_REGION "us-east-1"

struct sign_request {
	enum http_method method; /* HTTP_GET or HTTP_HEAD */
	const char *url;	 /* escaped as by url.h, with the parameters of its query sorted */
	const char *region;
	time_t now; /* corrected to the server's clock, if need be */
	bool requester_pays;
};

/* Adds the signature, and the headers that it covers, to a request after http_begin(). */
void sign(struct http *http, const struct sign_request *request, const struct credentials *keys);

/* Returns whether the text is safe to put in a host's name and a signature, as a region. */
bool sign_is_region(const char *text);
/* Returns the domain of a region's servers, which is "amazonaws.com" outside China. */
const char *sign_domain(const char *region);

#endif
