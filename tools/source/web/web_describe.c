/*
 * Finds out a file's size, time and ETag from a web server. The first attempt is a HEAD. Some
 * servers refuse that or leave out the size, and the response to a HEAD cannot say why it failed.
 * So any later attempt is a GET of the first byte.
 */
#include <string.h>

#include "tools/source/web/web_download.h"

/* If no header gives the size, the bytes of the body are counted, up to this many. */
#define COUNTED_BYTES_MAX (UINT64_C(1) << 30)

static bool uses_head(const struct web_download *download)
{
	return download->fetch->attempts == 0;
}

static int fail_without_size(struct web_download *download, int rc)
{
	return web_fail(&download->request, rc,
			"the server does not report the file's size (give sizes in the manifest)");
}

static int count_body(struct http *http, const char *data, size_t length)
{
	struct web_download *download = (struct web_download *)http;
	const bool needs_count = http->reply.length < 0 && http->reply.status != 206;

	(void)data;
	download->body.received += length;
	if (download->body.received > COUNTED_BYTES_MAX)
		return fail_without_size(download, -EINVAL);
	/* A body of the one byte that was asked for is left to end, which keeps the connection. */
	if (download->body.received > 1 && !needs_count)
		return WEB_RECEIVED_ENOUGH;
	return 0;
}

void web_describe_begin(struct web_download *download)
{
	const enum http_method method = uses_head(download) ? HTTP_HEAD : HTTP_GET;
	struct http *http = &download->request.http;

	download->web->begin(download->web, &download->request, method, download->fetch);
	http->receive = count_body;
	if (method == HTTP_GET)
		http_header(http, "Range", "bytes=0-0");
}

/* A web server responds to a request for a directory by adding a slash to its name. */
static bool was_redirected_to_directory(const struct web_download *download)
{
	const char *target = http_redirected_to(&download->request.http);
	struct url ending;
	size_t length;

	if (!target)
		return false;
	url_start(&ending, "/");
	url_add_path(&ending, basename(download->fetch->path));
	url_add(&ending, "/");
	length = strlen(target);
	return length >= ending.length && strcmp(target + length - ending.length, ending.text) == 0;
}

/* Returns the file's size, or -1 if the response does not show it. */
static int64_t find_size(const struct web_download *download)
{
	const struct http_reply *reply = &download->request.http.reply;

	if (web_reply_is_range(reply))
		return reply->range_total;
	if (reply->length >= 0 || uses_head(download))
		return reply->length;
	return (int64_t)download->body.received;
}

static void set_file_entry(struct web_download *download, uint64_t size)
{
	const struct http_reply *reply = &download->request.http.reply;
	struct fetch *fetch = download->fetch;

	fetch->entry = source_entry(S_IFREG);
	fetch->entry.size = size;
	if (reply->modified >= 0)
		fetch->entry.mtime.tv_sec = reply->modified;
	stpcpy(fetch->data, reply->etag);
	fetch->entry.tag = fetch->data;
	fetch->entry.tag_length = strlen(reply->etag);
}

static bool is_throttled(const struct http_reply *reply)
{
	return reply->status == 429 || reply->status == 503;
}

int web_describe_end(struct web_download *download, int rc)
{
	const struct http_reply *reply = &download->request.http.reply;
	const bool was_head = uses_head(download);
	int64_t size;

	if (rc == 0 && was_redirected_to_directory(download)) {
		download->fetch->entry = source_entry(S_IFDIR);
		return 0;
	}
	/* If even the first byte is out of range, the file is empty. */
	if (rc == 0 && !was_head && reply->status == 416) {
		set_file_entry(download, 0);
		return 0;
	}
	if (rc == 0 && was_head && !web_reply_has_file(reply) && !is_throttled(reply))
		return SOURCE_AGAIN;
	rc = web_result(download->web, &download->request, rc);
	if (rc < 0)
		return rc;

	size = find_size(download);
	if (size < 0)
		return fail_without_size(download, was_head ? SOURCE_AGAIN : -EINVAL);
	set_file_entry(download, size);
	return 0;
}
