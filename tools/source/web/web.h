/*
 * The base of the sources that speak HTTP. A source embeds a struct web, and supplies two hooks:
 * one begins a request, and the other explains a refusal. The files here do the rest:
 *
 *   web.c           turns the outcome of a request into the result of a fetch
 *   web_fetch.c     runs the event loops that serve a queue
 *   web_download.c  makes one fetch as one request, and checks the response
 *   web_describe.c  does the same for a fetch that only describes a file
 *
 * Threads: calls may overlap, and so may calls of the hooks, each with its own request.
 */
#ifndef TOOLS_SOURCE_WEB_WEB_H
#define TOOLS_SOURCE_WEB_WEB_H

#include <stdatomic.h>

#include "tools/net/http.h"
#include "tools/source/common/source.h"

/* A server that has not responded once in this time is taken to be the wrong one. */
#define WEB_FIRST_REPLY_SECONDS 2.0

/* A request, with what its source needs to make sense of the response. */
struct web_request {
	struct http http;
	unsigned generation;	  /* a source may note here which of its settings it used */
	char why[SOURCE_WHY_MAX]; /* the cause of a failure, for the user */
};

struct web {
	struct source source;
	const struct source_tuning *tuning;
	struct http_settings settings;

	/* Calls http_begin() for the fetch's file, and adds the source's own headers. */
	void (*begin)(struct web *web, struct web_request *request, enum http_method method,
		      const struct fetch *fetch);
	/*
	 * Returns the result of a request whose status is not 2xx. `rc` and the request's `why`
	 * have been set from the status alone, and the hook may improve on both.
	 */
	int (*explain)(struct web *web, struct web_request *request, int rc);

	_Atomic double first_request_at;
	atomic_uint early_failures; /* requests that failed before the server ever responded */
	atomic_bool has_responded;
	atomic_bool has_succeeded; /* a 2xx has come since the source last cleared this */
};

/* Sets everything but the two hooks and `source.list`. `name` and `tuning` must outlive it. */
void web_init(struct web *web, const char *name, const struct source_tuning *tuning);

/* Call this as a request starts. */
void web_note_request(struct web *web);
/* Call this as a response starts to arrive, if its end may be far off. */
void web_note_reply(struct web *web, const struct http *http);
/*
 * Turns `rc`, from http_perform(), and the response's status into the result of a fetch. If that is
 * an error, the request's `why` gives the cause.
 */
int web_result(struct web *web, struct web_request *request, int rc);
/* Sets the request's `why`, and returns `rc`. */
int web_fail(struct web_request *request, int rc, const char *format, ...)
	__attribute__((format(printf, 3, 4)));

/* This is in web_fetch.c. web_init() makes it the source's `fetch`. */
void web_fetch(struct source *source, struct request_queue *queue);

#endif
