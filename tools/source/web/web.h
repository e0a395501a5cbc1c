/* What the sources on HTTP share: event loops that serve a feed, and the checking of replies. */
#ifndef TOOLS_SOURCE_WEB_WEB_H
#define TOOLS_SOURCE_WEB_WEB_H

#include <stdatomic.h>

#include "tools/net/http.h"
#include "tools/source/common/source.h"

/* A server that has not answered once in this time is taken to be the wrong one. */
#define WEB_FIRST_REPLY_SECONDS 2.0

/* A request, and what its source needs to make sense of the reply. */
struct web_request {
	struct http http;
	unsigned epoch; /* for the source: which of its settings the request was made with */
	char why[SOURCE_WHY_MAX];
};

struct web {
	struct source source;
	const struct source_tuning *tuning;
	struct http_settings settings;

	/* Begins a request for the fetch's file. */
	void (*begin)(struct web *web, struct web_request *request, enum http_method method,
		      const struct fetch *fetch);
	/*
	 * The result of a request whose status is not 2xx. `rc` and `why` go by the status
	 * alone.
	 */
	int (*explain)(struct web *web, struct web_request *request, int rc);

	_Atomic double first_request;
	atomic_uint unanswered; /* requests that failed before any reply */
	atomic_bool reached;	/* some reply has come */
	atomic_bool accepted;	/* a 2xx has come since this was last cleared */
};

/* Sets all but the source's own functions. */
void web_init(struct web *web, const char *name, const struct source_tuning *tuning);

/* Call as a request starts. */
void web_note_request(struct web *web);
/* Call as a reply starts, if its end may be far off. */
void web_note_reply(struct web *web, const struct http *http);
/* Turns the result of http_perform() into one for a feed, and sets `why` if that is an error. */
int web_judge(struct web *web, struct web_request *request, int rc);

/* In web_fetch.c. */
void web_fetch(struct source *source, struct request_queue *feed);

#endif
