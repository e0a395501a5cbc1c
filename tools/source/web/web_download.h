/*
 * Makes one fetch as one HTTP request. It accepts no byte from a response that is of another
 * version or another range than was asked for.
 *
 * Threads: one thread at a time may use a download.
 */
#ifndef TOOLS_SOURCE_WEB_WEB_DOWNLOAD_H
#define TOOLS_SOURCE_WEB_WEB_DOWNLOAD_H

#include "tools/source/web/web.h"
#include "tools/util/digest.h"

/* A `receive` hook returns this to end a request early, once it has all that it needs. */
#define WEB_RECEIVED_ENOUGH (-EINPROGRESS)

/* The progress of one request. It starts as zeros. */
struct web_body {
	uint64_t first, length; /* the range of the file that was asked for */
	uint64_t received;	/* bytes of the body so far */
	struct digest digest;	/* of those bytes, if the fetch is `in_one_reply` */

	/* These are set once the headers have been checked. */
	bool headers_checked;
	uint64_t expected; /* bytes of the body in all */
	uint64_t to_skip;  /* bytes that are still to come before the fetch's range */
	/* No header gives the length, so only the body's end shows that it is the listed file. */
	bool length_unconfirmed;

	size_t filled;	  /* bytes in the fetch's data */
	bool is_complete; /* all of the fetch's range has arrived */
};

/* It can be used for one fetch after another. */
struct web_download {
	/* The caller sets these once, and calls http_init() for the request. */
	struct web_request request; /* it comes first, so that a hook can find the download */
	struct web *web;
	struct request_queue *queue;

	struct fetch *fetch;
	struct web_body body;
};

/* Begins the request for a fetch. The caller then runs `request.http`. */
void web_download_begin(struct web_download *download, struct fetch *fetch);
/* Turns the request's result into the fetch's, and sets the fetch's `why` and `retry_after`. */
int web_download_end(struct web_download *download, int rc);

/* The rest is for web_download.c, which passes a `describe` fetch on to web_describe.c. */

void web_describe_begin(struct web_download *download);
int web_describe_end(struct web_download *download, int rc);

/* Returns whether a response's status is one that comes with all or part of a file. */
static inline bool web_reply_has_file(const struct http_reply *reply)
{
	return reply->status == 200 || reply->status == 203 || reply->status == 206;
}

/* Returns whether a response says that it has a range. Some servers send one with status 200. */
static inline bool web_reply_is_range(const struct http_reply *reply)
{
	return reply->status == 206 || reply->range_first >= 0;
}

#endif
