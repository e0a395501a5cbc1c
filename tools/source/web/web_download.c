/*
 * Fetches a range of a file with a GET. The headers are checked before the first byte is accepted.
 *
 * Two kinds of server need more care. One ignores the Range header and sends the whole file, so the
 * bytes before the range are skipped. The other gives neither an ETag nor a time, so two responses
 * might be of different versions. Such a file is fetched in one response, and a digest of its bytes
 * stands for its version.
 */
#include "tools/source/web/web_download.h"

#include <inttypes.h>
#include <string.h>
#include <sys/param.h>

#include "cachestore/host/read/digest_tag.h"
#include "cachestore/host/read/etag.h"

static int fail_changed(struct web_download *download, const char *why)
{
	return web_fail(&download->request, SOURCE_CHANGED, "%s", why);
}

static int fail_wrong_size(struct web_download *download, int64_t size)
{
	return web_fail(&download->request, SOURCE_CHANGED,
			"it has %" PRId64 " bytes, not the %" PRIu64 " that were listed", size,
			download->fetch->entry.size);
}

/* Returns the `seen` for a response that the listing has nothing to compare with. */
static uint64_t version_of_reply(const struct http_reply *reply)
{
	if (*reply->etag)
		return source_seen_of(reply->etag, strlen(reply->etag));
	if (reply->modified >= 0)
		return source_seen_of(&reply->modified, sizeof(reply->modified));
	return CS_SEEN_UNVERSIONED;
}

/* Compares the response's version with the listed one, and sets `seen` for source_check_seen(). */
static int check_version(struct web_download *download, uint64_t *seen)
{
	const struct http_reply *reply = &download->request.http.reply;
	const struct cs_entry *listed = &download->fetch->entry;
	const struct cs_bytes etag = { .data = reply->etag, .length = strlen(reply->etag) };
	char listed_etag[CS_ETAG_TEXT_MAX];
	const bool has_listed_time =
		!(listed->flags & CS_ENTRY_DECLARED) && listed->mtime.tv_sec != SOURCE_UNKNOWN_TIME;

	*seen = CS_SEEN_LISTED;
	if (cs_entry_has_digest(listed))
		return 0; /* check_digest() compares it at the end */
	if (listed->tag_length > 0 && etag.length > 0) {
		if (cs_bytes_compare(etag, cs_entry_tag(listed, listed_etag)) != 0)
			return fail_changed(download, "its ETag is not the one that was listed");
		return 0;
	}
	if (has_listed_time && reply->modified >= 0) {
		if (reply->modified != listed->mtime.tv_sec)
			return fail_changed(download, "its time is not the one that was listed");
		return 0;
	}
	*seen = version_of_reply(reply);
	return 0;
}

/* Checks that this response is of the same version as those for the file's other ranges. */
static int agree_with_other_ranges(struct web_download *download, uint64_t seen)
{
	struct fetch *fetch = download->fetch;

	if (fetch->in_one_reply)
		return 0;
	if (source_check_seen(fetch, seen) < 0)
		return SOURCE_CHANGED;
	if (seen != CS_SEEN_UNVERSIONED)
		return 0;
	/* Without an ETag or a time, only the bytes of one response are sure to belong together. */
	if (fetch->length < fetch->entry.size)
		return web_fail(
			&download->request, SOURCE_ONLY_WHOLE,
			"the server gives no ETag or time, so a part might be of another version (run the fill again)");
	fetch->in_one_reply = true;
	return 0;
}

static bool is_requested_range(const struct web_body *body, const struct http_reply *reply)
{
	if ((uint64_t)reply->range_first != body->first)
		return false;
	if ((uint64_t)reply->range_last != body->first + body->length - 1)
		return false;
	return reply->length < 0 || (uint64_t)reply->length == body->length;
}

static int check_range_reply(struct web_download *download)
{
	const struct http_reply *reply = &download->request.http.reply;

	if (reply->range_total >= 0 && (uint64_t)reply->range_total != download->fetch->entry.size)
		return fail_wrong_size(download, reply->range_total);
	if (!is_requested_range(&download->body, reply))
		return web_fail(&download->request, -EREMOTEIO,
				"the server sent another range than was asked for");
	return 0;
}

/* Checks a response that does not say that it has a range, and so should have the whole file. */
static int check_whole_reply(struct web_download *download)
{
	const struct http_reply *reply = &download->request.http.reply;
	const struct fetch *fetch = download->fetch;
	struct web_body *body = &download->body;
	const bool asked_for_part = body->length < fetch->entry.size;
	const bool will_spill = fetch->buffer_size < fetch->length;
	const bool etag_matched = fetch->entry.tag_length > 0 && *reply->etag;

	/* The right version, at the length that was asked for, is the range even if unlabelled. */
	if (etag_matched && (uint64_t)reply->length == body->length)
		return 0;
	if (reply->length >= 0 && (uint64_t)reply->length != fetch->entry.size)
		return fail_wrong_size(download, reply->length);
	/* This server ignores ranges, so from here on each file is best asked for once. */
	if (asked_for_part)
		download->web->source.range_max = SOURCE_NO_RANGES;
	body->to_skip = fetch->offset;
	body->expected = fetch->entry.size;
	body->length_unconfirmed = reply->length < 0 && (asked_for_part || will_spill);
	return 0;
}

static int check_headers(struct web_download *download)
{
	const struct http_reply *reply = &download->request.http.reply;
	struct web_body *body = &download->body;
	uint64_t seen;
	int rc;

	body->headers_checked = true;
	body->to_skip = download->fetch->offset - body->first;
	body->expected = body->length;
	if (!web_reply_has_file(reply))
		return web_fail(&download->request, -EINVAL, "the server sent no file (HTTP %ld)",
				reply->status);
	rc = check_version(download, &seen);
	if (rc < 0)
		return rc;
	if (web_reply_is_range(reply))
		rc = check_range_reply(download);
	else
		rc = check_whole_reply(download);
	if (rc < 0)
		return rc;
	return agree_with_other_ranges(download, seen);
}

static void add_to_digest(struct web_download *download, const char *data, size_t length)
{
	if (download->fetch->in_one_reply)
		digest_add(&download->body.digest, data, length);
}

/*
 * Takes bytes that come before the range. If an earlier attempt has delivered those, this response
 * may go on from there only if it starts with the very same bytes.
 */
static int skip_bytes(struct web_download *download, const char *data, size_t length)
{
	const uint64_t spilled_digest = download->fetch->spilled_digest;
	struct web_body *body = &download->body;

	if (length == 0)
		return 0;
	add_to_digest(download, data, length);
	body->to_skip -= length;
	if (body->to_skip > 0 || spilled_digest == 0)
		return 0;
	if (digest_value(&body->digest) != spilled_digest)
		return fail_changed(download, "it changed while it was being fetched");
	return 0;
}

/* Delivers the fetch's full buffer. Returns false if the rest of the range is not wanted. */
static bool spill_buffer(struct web_download *download)
{
	struct fetch *fetch = download->fetch;

	download->body.filled = 0;
	if (fetch->in_one_reply)
		fetch->spilled_digest = digest_value(&download->body.digest);
	return download->queue->spill(download->queue, fetch);
}

/* Copies bytes of the range into the fetch's buffer. Any that follow the range are only hashed. */
static int store_bytes(struct web_download *download, const char *data, size_t length)
{
	struct fetch *fetch = download->fetch;
	struct web_body *body = &download->body;

	while (length > 0 && !body->is_complete) {
		const size_t space = MIN(fetch->buffer_size, fetch->length) - body->filled;
		const size_t count = MIN(length, space);

		memcpy(fetch->data + body->filled, data, count);
		add_to_digest(download, data, count);
		data += count;
		length -= count;
		body->filled += count;
		body->is_complete = body->filled == fetch->length;
		if (body->is_complete || body->filled < fetch->buffer_size)
			break;
		if (!spill_buffer(download))
			return SOURCE_CHANGED;
	}
	add_to_digest(download, data, length);
	return 0;
}

/* Returns whether the range cannot be trusted until the body's end has been seen. */
static bool needs_whole_body(const struct web_download *download)
{
	return download->body.length_unconfirmed || download->fetch->in_one_reply;
}

static int receive_content(struct http *http, const char *data, size_t length)
{
	struct web_download *download = (struct web_download *)http;
	struct web_body *body = &download->body;
	size_t skipped;
	int rc;

	if (!body->headers_checked) {
		rc = check_headers(download);
		if (rc < 0)
			return rc;
	}
	body->received += length;
	if (body->received > body->expected)
		return fail_changed(download, "it is longer than it was listed");

	skipped = MIN(length, body->to_skip);
	rc = skip_bytes(download, data, skipped);
	if (rc < 0)
		return rc;
	rc = store_bytes(download, data + skipped, length - skipped);
	if (rc < 0)
		return rc;
	if (body->is_complete && body->received < body->expected && !needs_whole_body(download))
		return WEB_RECEIVED_ENOUGH;
	return 0;
}

static void begin_content(struct web_download *download)
{
	struct http *http = &download->request.http;
	struct fetch *fetch = download->fetch;
	struct web_body *body = &download->body;

	download->web->begin(download->web, &download->request, HTTP_GET, fetch);
	http->receive = receive_content;
	digest_init(&body->digest);

	if (cs_entry_has_digest(&fetch->entry))
		fetch->in_one_reply = true;
	if (fetch->in_one_reply) {
		body->first = 0;
		body->length = fetch->entry.size;
	} else {
		body->first = fetch->offset;
		body->length = fetch->length;
	}
	if (body->length < fetch->entry.size)
		http_header(http, "Range", "bytes=%" PRIu64 "-%" PRIu64, body->first,
			    body->first + body->length - 1);
}

void web_download_begin(struct web_download *download, struct fetch *fetch)
{
	download->fetch = fetch;
	download->body = (struct web_body){ 0 };
	download->request.why[0] = '\0';
	web_note_request(download->web);
	if (fetch->describe)
		web_describe_begin(download);
	else
		begin_content(download);
}

/* The digest of a whole file is its version. It must be the listed one, if one was listed. */
static int check_digest(struct web_download *download)
{
	struct fetch *fetch = download->fetch;
	const uint64_t digest = digest_value(&download->body.digest);

	if (!cs_entry_has_digest(&fetch->entry)) {
		*fetch->seen = source_seen_of(&digest, sizeof(digest));
		return 0;
	}
	if (digest != cs_digest_tag_value(&fetch->entry))
		return fail_changed(download, "its bytes are not those that were listed");
	return source_check_seen(fetch, CS_SEEN_LISTED);
}

static bool was_cut_short(const struct web_download *download)
{
	const struct web_body *body = &download->body;

	if (!body->is_complete)
		return true;
	return needs_whole_body(download) && body->received < body->expected;
}

static int end_content(struct web_download *download, int rc)
{
	rc = web_result(download->web, &download->request, rc);
	/* The headers of a response that had no body have not been checked yet. */
	if (rc == 0 && !download->body.headers_checked)
		rc = check_headers(download);
	if (rc == 0 && was_cut_short(download))
		rc = web_fail(&download->request, -ECONNRESET, "the reply was cut short");
	if (rc == 0 && download->fetch->in_one_reply)
		rc = check_digest(download);
	/* Nothing has confirmed the bytes that were spilled, so no retry may build on them. */
	if (rc < 0 && download->body.length_unconfirmed)
		return SOURCE_CHANGED;
	return rc;
}

int web_download_end(struct web_download *download, int rc)
{
	struct fetch *fetch = download->fetch;

	if (rc == WEB_RECEIVED_ENOUGH)
		rc = 0;
	if (fetch->describe)
		rc = web_describe_end(download, rc);
	else
		rc = end_content(download, rc);
	stpcpy(fetch->why, download->request.why);
	fetch->retry_after = download->request.http.reply.retry_after;
	return rc;
}
