/* One request for many files to a `larder serve`, on a connection that is used again and again. */
#ifndef TOOLS_SOURCE_LARDER_BATCH_H
#define TOOLS_SOURCE_LARDER_BATCH_H

#include "tools/cluster/wire.h"
#include "tools/source/web/web.h"

struct batch_item {
	struct wire_want want;
	const char *path;
	char *data;
	void *owner;
	int status; /* an enum wire_status; or -1 if the reply did not get so far */
};

struct batch {
	struct web_request request;
	size_t count;
	uint64_t bytes; /* that are wanted */
	struct batch_item items[WIRE_WANTS_MAX];

	size_t length;
	char body[WIRE_REQUEST_MAX];

	/* While the reply arrives. */
	enum {
		BATCH_HEAD,
		BATCH_PIECE,
		BATCH_DATA
	} part;
	size_t done, filled; /* items, and bytes of the part */
	struct wire_head head;
	struct wire_piece piece;
};

/* An empty one. NULL if there is no memory. `settings` must outlive it. */
struct batch *batch_open(const struct http_settings *settings);
/* Accepts NULL. */
void batch_close(struct batch *batch);

/* Empties it. `flags` are those of a struct wire_head. */
void batch_reset(struct batch *batch, uint32_t flags);
/* Whether it is sure to take any one more. */
bool batch_has_room(const struct batch *batch);
/* It sets `want.path_length` and `status`. */
void batch_add(struct batch *batch, struct batch_item item);

/* Begins the request, so that more can be set on it. `server` is like "http://host:7457". */
void batch_begin(struct batch *batch, const char *server, const char *prefix, const char *token);
/* As http_perform(). Whatever it returns, an item that has a status has been checked. */
int batch_perform(struct batch *batch);

#endif
