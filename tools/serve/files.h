/* Answers a request for files. */
#ifndef TOOLS_SERVE_FILES_H
#define TOOLS_SERVE_FILES_H

#include "tools/cluster/wire.h"
#include "tools/serve/export.h"

struct files_chunk {
	struct wire_want want;
	const char *path; /* in the request */
	char *data;	  /* in the reply */
	enum wire_status status;
	struct cs_entry entry;
};

struct files {
	bool relays;
	size_t count;
	size_t reply_length; /* at most, until it is answered */
	struct files_chunk *chunks;
	size_t relayed; /* how many were sent from the source */
};

/* -EINVAL: it is malformed. -E2BIG: it is past a limit. Release it either way. */
int files_parse(struct files *files, const char *request, size_t length);
/* `reply` has room for `reply_length`. */
void files_respond(struct files *files, struct exported *exported, char *reply);
void files_release(struct files *files);

#endif
