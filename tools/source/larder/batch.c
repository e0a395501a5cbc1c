#include "tools/source/larder/batch.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

struct batch *batch_open(const struct http_settings *settings)
{
	struct batch *batch = malloc(sizeof(*batch));

	if (!batch)
		return NULL;
	batch_reset(batch, 0);
	if (http_init(&batch->request.http, settings) == 0)
		return batch;
	batch_close(batch);
	return NULL;
}

void batch_close(struct batch *batch)
{
	if (batch)
		http_release(&batch->request.http);
	free(batch);
}

void batch_reset(struct batch *batch, uint32_t flags)
{
	memcpy(batch->body, &WIRE_HEAD(flags), batch->length = sizeof(struct wire_head));
	batch->count = batch->bytes = 0;
}

bool batch_has_room(const struct batch *batch)
{
	return batch->count < WIRE_WANTS_MAX && batch->bytes + WIRE_PIECE_MAX < WIRE_PIECES_MAX &&
	       batch->length + sizeof(struct wire_want) + PATH_MAX <= WIRE_REQUEST_MAX;
}

void batch_add(struct batch *batch, struct batch_item item)
{
	char *at = batch->body + batch->length;

	item.want.path_length = strlen(item.path);
	item.status = -1;
	at = stpcpy(mempcpy(at, &item.want, sizeof(item.want)), item.path) + 1;
	batch->length = at - batch->body;
	batch->bytes += item.want.length;
	batch->items[batch->count++] = item;
}

static int refuse(struct batch *batch, const char *why)
{
	stpcpy(batch->request.why, why);
	return -EREMOTEIO;
}

/* A part has arrived whole. */
static int advance(struct batch *batch)
{
	struct batch_item *item = &batch->items[batch->done];

	batch->filled = 0;
	if (batch->part == BATCH_HEAD) {
		batch->part = BATCH_PIECE;
		return wire_head_is_known(&batch->head)
			       ? 0
			       : refuse(batch,
					"the reply is not that of a 'larder serve' of this version");
	}
	if (batch->part == BATCH_PIECE && batch->piece.status == WIRE_SENT) {
		batch->part = BATCH_DATA;
		return 0;
	}
	if (batch->piece.status >= WIRE_STATUS_COUNT ||
	    (batch->part == BATCH_DATA &&
	     batch->piece.checksum != wire_checksum(&item->want, item->path, item->data)))
		return refuse(batch, "the reply was damaged on its way");
	item->status = (int)batch->piece.status;
	batch->part = BATCH_PIECE;
	batch->done++;
	return 0;
}

/* Returns its size, which is 0 past the end. */
static size_t find_part(struct batch *batch, char **out)
{
	if (batch->part == BATCH_HEAD) {
		*out = (char *)&batch->head;
		return sizeof(batch->head);
	}
	if (batch->part == BATCH_PIECE) {
		*out = (char *)&batch->piece;
		return batch->done < batch->count ? sizeof(batch->piece) : 0;
	}
	*out = batch->items[batch->done].data;
	return batch->items[batch->done].want.length;
}

static int receive(struct http *http, const char *data, size_t length)
{
	struct batch *batch = (struct batch *)http;
	int rc = 0;

	while (rc == 0 && length > 0) {
		char *part;
		const size_t size = find_part(batch, &part),
			     count = MIN(length, size - batch->filled);

		if (size == 0)
			return refuse(batch, "the reply is longer than was asked for");
		memcpy(part + batch->filled, data, count);
		data += count;
		length -= count;
		if ((batch->filled += count) == size)
			rc = advance(batch);
	}
	return rc;
}

void batch_begin(struct batch *batch, const char *server, const char *prefix, const char *token)
{
	struct http *http = &batch->request.http;
	struct url url;

	url_start(&url, server);
	url_add(&url, WIRE_FILES);
	url_add_path(&url, prefix);
	http_begin(http, HTTP_POST, &url);
	http_set_bearer(http, token);
	http_set_body(http, batch->body, batch->length);
	http->receive = receive;
	batch->request.why[0] = '\0';
	batch->part = BATCH_HEAD;
	batch->done = batch->filled = 0;
}

int batch_perform(struct batch *batch)
{
	struct http *http = &batch->request.http;
	const int rc = http_perform(http);

	if (rc == 0 && http_succeeded(http) &&
	    (batch->part == BATCH_HEAD || batch->done < batch->count))
		return refuse(batch, "the reply was cut short");
	return rc;
}
