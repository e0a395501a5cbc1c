/*
 * AWS Signature Version 4, for S3 requests without a body. libcurl's own differs between its
 * releases, and cannot allow for a clock that is wrong.
 */
#ifndef TOOLS_AWS_SIGN_H
#define TOOLS_AWS_SIGN_H

#include "tools/aws/credentials.h"
#include "tools/net/http.h"

#define SIGN_REGION_MAX 64
#define SIGN_USUAL_REGION "us-east-1"

struct sign_request {
	enum http_method method;
	const char *url; /* escaped as by url.h, with its query in order */
	const char *region;
	time_t now;
	bool requester_pays;
};

/* Adds the signature, and the headers that it covers, to a request that has been begun. */
void sign(struct http *http, const struct sign_request *request, const struct credentials *keys);

/* Whether the text is fit to go in a host name and a signature. */
bool sign_is_region(const char *text);
/* "amazonaws.com", in most regions. */
const char *sign_domain(const char *region);

#endif
