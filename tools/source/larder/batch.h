/*
 * Asks a `larder serve` for many ranges in one request. Both a larder:// source and the nodes of a
 * pool use this. A batch keeps its connection, and is used for one request after another: reset it,
 * add items, begin the request, and perform it.
 *
 * Threads: one thread at a time may use a batch.
 */
#ifndef TOOLS_SOURCE_LARDER_BATCH_H
#define TOOLS_SOURCE_LARDER_BATCH_H

#include "tools/cluster/wire.h"
#include "tools/source/web/web.h"

#define BATCH_NO_STATUS (-1)

/* One range of one file. `path` and `data` must last until the request has ended. */
struct batch_item {
	struct wire_want want;
	const char *path;
	char *data;	/* receives the range */
	void *owner;	/* for the caller's own use */
	int status;	/* an enum wire_status, or BATCH_NO_STATUS if the response ended too soon */
	uint32_t stamp; /* as in struct wire_chunk */
};

/* The parts of a response. After its head, each item has a header, and then its data if sent. */
enum batch_part {
	BATCH_HEAD,
	BATCH_ITEM_HEADER,
	BATCH_ITEM_DATA
};

struct batch {
	struct web_request request; /* it comes first, so that a hook can find the batch */
	size_t count;
	uint64_t bytes; /* the sum of the items' lengths */
	struct batch_item items[WIRE_WANTS_MAX];

	/* The rest is private. First comes the request's body. */
	size_t body_length;
	char body[WIRE_REQUEST_MAX];

	/* These follow the response as it arrives. */
	enum batch_part part;
	size_t part_filled; /* bytes of that part so far */
	size_t items_done;
	struct wire_head head;
	struct wire_chunk item_header;
};

/* Returns an empty batch, or NULL if there is no memory. `settings` must outlive it. */
struct batch *batch_open(const struct http_settings *settings);
/* Accepts NULL. */
void batch_close(struct batch *batch);

/* Empties the batch. `flags` are for the struct wire_head of the next request. */
void batch_reset(struct batch *batch, uint32_t flags);
/* Returns whether one more item is sure to fit, whatever its path and length. */
bool batch_can_add(const struct batch *batch);
/* Adds a copy of an item, whose `want.path_length` and `status` the caller need not set. */
void batch_add(struct batch *batch, struct batch_item item);

/*
 * Begins the request, after which the caller may set more on `request.http`. `server` is a URL such
 * as "http://host:7457", and `prefix` is that of the dataset there.
 */
void batch_begin(struct batch *batch, const char *server, const char *prefix, const char *token);
/*
 * Makes the request, and returns as http_perform() does. Even after an error, an item whose status
 * is WIRE_SENT has all its data, and its checksum has been verified.
 */
int batch_perform(struct batch *batch);

#endif
