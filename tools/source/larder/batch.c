/* Writes the body of a request for many ranges, and parses the response as it streams in. */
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
	if (http_init(&batch->request.http, settings) != 0) {
		batch_close(batch);
		return NULL;
	}
	return batch;
}

void batch_close(struct batch *batch)
{
	if (batch)
		http_release(&batch->request.http);
	free(batch);
}

static void append_to_body(struct batch *batch, const void *data, size_t length)
{
	memcpy(batch->body + batch->body_length, data, length);
	batch->body_length += length;
}

void batch_reset(struct batch *batch, uint32_t flags)
{
	const struct wire_head head = WIRE_HEAD(flags);

	batch->count = 0;
	batch->bytes = 0;
	batch->body_length = 0;
	append_to_body(batch, &head, sizeof(head));
}

bool batch_can_add(const struct batch *batch)
{
	return batch->count < WIRE_WANTS_MAX && batch->bytes + WIRE_CHUNK_MAX < WIRE_CHUNKS_MAX &&
	       batch->body_length + sizeof(struct wire_want) + PATH_MAX <= WIRE_REQUEST_MAX;
}

void batch_add(struct batch *batch, struct batch_item item)
{
	item.want.path_length = strlen(item.path);
	item.status = BATCH_NO_STATUS;
	append_to_body(batch, &item.want, sizeof(item.want));
	append_to_body(batch, item.path, item.want.path_length + 1);
	batch->bytes += item.want.length;
	batch->items[batch->count++] = item;
}

static int fail_reply(struct batch *batch, const char *why)
{
	return web_fail(&batch->request, -EREMOTEIO, "%s", why);
}

static bool is_intact(const struct wire_chunk *header, const struct batch_item *item)
{
	if (header->status != WIRE_SENT)
		return header->status < WIRE_STATUS_COUNT;
	return header->checksum == wire_checksum(&item->want, item->path, item->data);
}

static int end_item(struct batch *batch)
{
	struct batch_item *item = &batch->items[batch->items_done];

	if (!is_intact(&batch->item_header, item))
		return fail_reply(batch, "the reply was damaged on its way");
	item->status = (int)batch->item_header.status;
	item->stamp = batch->item_header.stamp;
	batch->items_done++;
	batch->part = BATCH_ITEM_HEADER;
	return 0;
}

/* Handles a part that has arrived whole, and moves on to the next. */
static int end_part(struct batch *batch)
{
	batch->part_filled = 0;
	if (batch->part == BATCH_HEAD) {
		batch->part = BATCH_ITEM_HEADER;
		if (!wire_head_is_known(&batch->head))
			return fail_reply(
				batch, "the reply is not that of a 'larder serve' of this version");
		return 0;
	}
	if (batch->part == BATCH_ITEM_HEADER && batch->item_header.status == WIRE_SENT) {
		batch->part = BATCH_ITEM_DATA;
		return 0;
	}
	return end_item(batch);
}

/* Finds the buffer for the part that is arriving. Returns its size, or 0 after the last item. */
static size_t find_part_buffer(struct batch *batch, char **out)
{
	if (batch->part == BATCH_HEAD) {
		*out = (char *)&batch->head;
		return sizeof(batch->head);
	}
	if (batch->part == BATCH_ITEM_HEADER) {
		*out = (char *)&batch->item_header;
		return batch->items_done < batch->count ? sizeof(batch->item_header) : 0;
	}
	*out = batch->items[batch->items_done].data;
	return batch->items[batch->items_done].want.length;
}

static int receive(struct http *http, const char *data, size_t length)
{
	struct batch *batch = (struct batch *)http;
	int rc = 0;

	while (rc == 0 && length > 0) {
		char *buffer;
		const size_t size = find_part_buffer(batch, &buffer);
		size_t count;

		if (size == 0)
			return fail_reply(batch, "the reply is longer than was asked for");
		count = MIN(length, size - batch->part_filled);
		memcpy(buffer + batch->part_filled, data, count);
		data += count;
		length -= count;
		batch->part_filled += count;
		if (batch->part_filled == size)
			rc = end_part(batch);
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
	http_set_body(http, batch->body, batch->body_length);
	http->receive = receive;

	batch->request.why[0] = '\0';
	batch->part = BATCH_HEAD;
	batch->part_filled = 0;
	batch->items_done = 0;
}

int batch_perform(struct batch *batch)
{
	struct http *http = &batch->request.http;
	const int rc = http_perform(http);

	if (rc != 0 || !http_succeeded(http))
		return rc;
	if (batch->part == BATCH_HEAD || batch->items_done < batch->count)
		return fail_reply(batch, "the reply was cut short");
	return 0;
}
