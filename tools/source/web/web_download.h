/* One fetch as one HTTP request. It takes no byte from a reply that is not what was asked for. */
#ifndef TOOLS_SOURCE_WEB_WEB_DOWNLOAD_H
#define TOOLS_SOURCE_WEB_WEB_DOWNLOAD_H

#include "tools/source/web/web.h"
#include "tools/util/digest.h"

struct web_download {
	struct web_request request;
	struct web *web;
	struct request_queue *feed;
	struct fetch *fetch;
	uint64_t received;	/* of the body */
	uint64_t first, length; /* the range that was asked for */
	struct digest digest; /* of the body that has been taken, if all is to come in one reply */

	/* Set once the headers have been checked. */
	bool checked;
	bool unsure;		 /* only the body's length can show that it is the whole file */
	uint64_t skip, expected; /* bytes of the body before the range, and in all */
	size_t filled;		 /* of the fetch's data */
	bool complete;
};

/* Begins the request. `request.http`, `web` and `feed` are set. */
void web_download_begin(struct web_download *transfer, struct fetch *fetch);
/* Turns the request's result into the fetch's. */
int web_download_end(struct web_download *transfer, int rc);

#endif
