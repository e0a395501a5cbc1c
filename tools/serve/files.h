/*
 * Parses a request for files, and builds its response.
 *
 * Threads: a struct files belongs to the thread of its request's connection. While that thread
 * waits in relay_fetch(), the relay's threads write the `data` and `status` of its chunks.
 */
#ifndef TOOLS_SERVE_FILES_H
#define TOOLS_SERVE_FILES_H

#include "tools/cluster/wire.h"
#include "tools/serve/export.h"

/* One range that the client wants. */
struct files_chunk {
	struct wire_want want;
	const char *path; /* points into the request */

	/* files_respond() sets the rest. */
	char *data; /* points into the response */
	enum wire_status status;
	uint32_t stamp;
	struct cs_entry entry;
};

struct files {
	bool may_relay; /* the client wants uncached files fetched from the source */
	struct files_chunk *chunks;
	size_t count;
	size_t response_length; /* the most that it can be, until files_respond() sets it */
	size_t relayed;		/* how many chunks were fetched from the source */
};

/*
 * `request` must outlive `files`, which is to be released even after an error.
 * -EINVAL: the request is malformed. -E2BIG: it exceeds a limit in wire.h.
 */
int files_parse(struct files *files, const char *request, size_t length);
/* `response` must have space for `response_length` bytes. */
void files_respond(struct files *files, struct exported *exported, char *response);
void files_release(struct files *files);

#endif
