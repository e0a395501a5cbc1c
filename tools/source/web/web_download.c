#include "tools/source/web/web_download.h"

#include <inttypes.h>
#include <stdarg.h>
#include <string.h>
#include <sys/param.h>

#include "cachestore/host/read/digest_tag.h"

/* Ends a request whose reply has told all that is needed. */
#define ENOUGH (-EINPROGRESS)
#define COUNTED_BYTES_MAX (UINT64_C(1) << 30)

static __attribute__((format(printf, 3, 4))) int refuse(struct web_download *transfer, int rc,
							const char *format, ...)
{
	va_list args;

	va_start(args, format);
	vsnprintf(transfer->request.why, sizeof(transfer->request.why), format, args);
	va_end(args);
	return rc;
}

static int refuse_size(struct web_download *transfer, int64_t size)
{
	return refuse(transfer, SOURCE_CHANGED,
		      "it has %" PRId64 " bytes, not the %" PRIu64 " that were listed", size,
		      transfer->fetch->entry.size);
}

static bool has_content(const struct http_reply *reply)
{
	return reply->status == 200 || reply->status == 203 || reply->status == 206;
}

/* Sets `seen` to what the reply tells of its version. */
static int find_version(struct web_download *transfer, uint64_t *seen)
{
	const struct http_reply *reply = &transfer->request.http.reply;
	const struct cs_entry *listed = &transfer->fetch->entry;
	const size_t length = strlen(reply->etag);
	const bool has_times = reply->modified >= 0 && !(listed->flags & CS_ENTRY_DECLARED) &&
			       listed->mtime.tv_sec != SOURCE_UNKNOWN_TIME;

	*seen = CS_SEEN_LISTED;
	if (cs_digest_tag_is_on(listed))
		return 0; /* that shows at the end */
	if (listed->tag_length && length) {
		if (length == listed->tag_length && memcmp(reply->etag, listed->tag, length) == 0)
			return 0;
		return refuse(transfer, SOURCE_CHANGED, "its ETag is not the one that was listed");
	}
	if (has_times && listed->mtime.tv_sec != reply->modified)
		return refuse(transfer, SOURCE_CHANGED, "its time is not the one that was listed");
	if (has_times)
		return 0;
	if (length)
		*seen = source_seen_of(reply->etag, length);
	else if (reply->modified >= 0)
		*seen = source_seen_of(&reply->modified, sizeof(reply->modified));
	else
		*seen = CS_SEEN_NOTHING;
	return 0;
}

/* Without an ETag or a time, only the bytes of a single reply are sure to belong together. */
static int join_other_ranges(struct web_download *transfer, uint64_t seen)
{
	struct fetch *fetch = transfer->fetch;

	if (fetch->in_one_reply)
		return 0;
	if (source_check_seen(fetch, seen) < 0)
		return SOURCE_CHANGED;
	if (seen != CS_SEEN_NOTHING)
		return 0;
	if (fetch->length < fetch->entry.size)
		return refuse(
			transfer, SOURCE_ONLY_WHOLE,
			"the server gives no ETag or time, so a part might be of another version (run the fill again)");
	fetch->in_one_reply = true;
	return 0;
}

static int check_part(struct web_download *transfer)
{
	const struct http_reply *reply = &transfer->request.http.reply;
	const struct fetch *fetch = transfer->fetch;

	if (reply->range_total >= 0 && (uint64_t)reply->range_total != fetch->entry.size)
		return refuse_size(transfer, reply->range_total);
	if ((uint64_t)reply->range_first != transfer->first ||
	    (uint64_t)reply->range_last != transfer->first + transfer->length - 1 ||
	    (reply->length >= 0 && (uint64_t)reply->length != transfer->length))
		return refuse(transfer, -EREMOTEIO,
			      "the server sent another range than was asked for");
	return 0;
}

static int check_whole(struct web_download *transfer)
{
	const struct http_reply *reply = &transfer->request.http.reply;
	const struct fetch *fetch = transfer->fetch;
	const bool is_part = transfer->length < fetch->entry.size,
		   spills = fetch->room < fetch->length;

	if ((uint64_t)reply->length == transfer->length && fetch->entry.tag_length && *reply->etag)
		return 0; /* The ETag shows that this is what was asked for, if only a part. */
	if (reply->length >= 0 && (uint64_t)reply->length != fetch->entry.size)
		return refuse_size(transfer, reply->length);
	if (is_part)
		transfer->web->source.range_max = SOURCE_NO_RANGES;
	transfer->skip = fetch->offset;
	transfer->expected = fetch->entry.size;
	transfer->unsure = reply->length < 0 && (is_part || spills);
	return 0;
}

static int check_headers(struct web_download *transfer)
{
	const struct http_reply *reply = &transfer->request.http.reply;
	uint64_t seen;
	int rc;

	transfer->checked = true;
	transfer->skip = transfer->fetch->offset - transfer->first;
	transfer->expected = transfer->length;
	if (!has_content(reply))
		return refuse(transfer, -EINVAL, "the server sent no file (HTTP %ld)",
			      reply->status);
	rc = find_version(transfer, &seen);
	if (rc < 0)
		return rc;
	rc = reply->status == 206 || reply->range_first >= 0 ? check_part(transfer)
							     : check_whole(transfer);
	return rc ?: join_other_ranges(transfer, seen);
}

static void note_taken(struct web_download *transfer, const char *data, size_t length)
{
	if (transfer->fetch->in_one_reply)
		digest_add(&transfer->digest, data, length);
}

/* What an earlier reply gave counts only if this one starts with the very same bytes. */
static int pass_over(struct web_download *transfer, const char *data, size_t length)
{
	const uint64_t spilled = transfer->fetch->spilled;

	note_taken(transfer, data, length);
	transfer->skip -= length;
	if (length > 0 && transfer->skip == 0 && spilled &&
	    digest_value(&transfer->digest) != spilled)
		return refuse(transfer, SOURCE_CHANGED, "it changed while it was being fetched");
	return 0;
}

static int keep(struct web_download *transfer, const char *data, size_t length)
{
	struct fetch *fetch = transfer->fetch;

	while (length > 0 && !transfer->complete) {
		const size_t count =
			MIN(length, MIN(fetch->room, fetch->length) - transfer->filled);

		memcpy(fetch->data + transfer->filled, data, count);
		note_taken(transfer, data, count);
		data += count;
		length -= count;
		transfer->filled += count;
		transfer->complete = transfer->filled == fetch->length;
		if (transfer->complete || transfer->filled < fetch->room)
			break;
		transfer->filled = 0;
		if (fetch->in_one_reply)
			fetch->spilled = digest_value(&transfer->digest);
		if (!transfer->feed->spill(transfer->feed, fetch))
			return SOURCE_CHANGED;
	}
	note_taken(transfer, data, length);
	return 0;
}

static bool needs_whole_body(const struct web_download *transfer)
{
	return transfer->unsure || transfer->fetch->in_one_reply;
}

static int receive_content(struct http *http, const char *data, size_t length)
{
	struct web_download *transfer = (struct web_download *)http;
	int rc = transfer->checked ? 0 : check_headers(transfer);
	const size_t skipped = MIN(length, transfer->skip);

	if (rc < 0)
		return rc;
	transfer->received += length;
	if (transfer->received > transfer->expected)
		return refuse(transfer, SOURCE_CHANGED, "it is longer than it was listed");
	rc = pass_over(transfer, data, skipped) ?: keep(transfer, data + skipped, length - skipped);
	if (rc == 0 && transfer->complete && transfer->received < transfer->expected &&
	    !needs_whole_body(transfer))
		return ENOUGH;
	return rc;
}

static int refuse_sizeless(struct web_download *transfer, int rc)
{
	return refuse(transfer, rc,
		      "the server does not tell its size (give sizes in the manifest)");
}

/* Where no header gives the size, the body has to be counted. */
static int receive_description(struct http *http, const char *data, size_t length)
{
	struct web_download *transfer = (struct web_download *)http;

	(void)data;
	transfer->received += length;
	if (transfer->received > COUNTED_BYTES_MAX)
		return refuse_sizeless(transfer, -EINVAL);
	return transfer->received > 1 && (http->reply.length >= 0 || http->reply.status == 206)
		       ? ENOUGH
		       : 0;
}

/* The reply to a HEAD cannot say why it failed, and some servers refuse one, so a GET follows. */
static bool asks_by_head(const struct fetch *fetch)
{
	return fetch->describe && fetch->attempts == 0;
}

static void ask_for_content(struct web_download *transfer)
{
	struct fetch *fetch = transfer->fetch;

	fetch->in_one_reply |= cs_digest_tag_is_on(&fetch->entry);
	transfer->first = fetch->in_one_reply ? 0 : fetch->offset;
	transfer->length = fetch->in_one_reply ? fetch->entry.size : fetch->length;
	digest_init(&transfer->digest);
	if (transfer->length < fetch->entry.size)
		http_header(&transfer->request.http, "Range", "bytes=%" PRIu64 "-%" PRIu64,
			    transfer->first, transfer->first + transfer->length - 1);
}

void web_download_begin(struct web_download *transfer, struct fetch *fetch)
{
	struct http *http = &transfer->request.http;
	const size_t from = offsetof(struct web_download, received);

	memset((char *)transfer + from, 0, sizeof(*transfer) - from);
	transfer->fetch = fetch;
	transfer->request.why[0] = '\0';
	web_note_request(transfer->web);
	transfer->web->begin(transfer->web, &transfer->request,
			     asks_by_head(fetch) ? HTTP_HEAD : HTTP_GET, fetch);
	http->receive = fetch->describe ? receive_description : receive_content;
	if (fetch->describe && !asks_by_head(fetch))
		http_header(http, "Range", "bytes=0-0");
	else if (!fetch->describe)
		ask_for_content(transfer);
}

static int describe(struct web_download *transfer, int64_t size)
{
	const struct http_reply *reply = &transfer->request.http.reply;
	struct fetch *fetch = transfer->fetch;

	if (size < 0)
		return refuse_sizeless(transfer, asks_by_head(fetch) ? SOURCE_AGAIN : -EINVAL);
	fetch->entry = source_entry(S_IFREG);
	fetch->entry.size = size;
	if (reply->modified >= 0)
		fetch->entry.mtime.tv_sec = reply->modified;
	fetch->entry.tag = fetch->data;
	fetch->entry.tag_length = stpcpy(fetch->data, reply->etag) - fetch->data;
	return 0;
}

/* Web servers answer for a directory by adding a slash to its name. */
static bool led_to_directory(const struct web_download *transfer)
{
	const char *reached = http_redirected_to(&transfer->request.http);
	struct url tail;

	if (!reached)
		return false;
	url_start(&tail, "/");
	url_add_path(&tail, basename(transfer->fetch->path));
	url_add(&tail, "/");
	return strlen(reached) >= tail.length &&
	       strcmp(strchr(reached, '\0') - tail.length, tail.text) == 0;
}

static int end_description(struct web_download *transfer, int rc)
{
	const struct http_reply *reply = &transfer->request.http.reply;
	const bool by_head = asks_by_head(transfer->fetch);

	if (rc == 0 && led_to_directory(transfer)) {
		transfer->fetch->entry = source_entry(S_IFDIR);
		return 0;
	}
	if (rc == 0 && reply->status == 416 && !by_head)
		return describe(transfer, 0); /* not even one byte */
	if (rc == 0 && by_head && !has_content(reply) && reply->status != 429 &&
	    reply->status != 503)
		return SOURCE_AGAIN;
	rc = web_judge(transfer->web, &transfer->request, rc);
	if (rc < 0)
		return rc;
	if (reply->status == 206 || reply->range_first >= 0)
		return describe(transfer, reply->range_total);
	return describe(transfer, reply->length >= 0 || by_head ? reply->length
								: (int64_t)transfer->received);
}

/* The bytes of a whole file stand for its version. */
static int check_digest(struct web_download *transfer)
{
	struct fetch *fetch = transfer->fetch;
	const uint64_t digest = digest_value(&transfer->digest);

	if (!cs_digest_tag_is_on(&fetch->entry)) {
		*fetch->seen = source_seen_of(&digest, sizeof(digest));
		return 0;
	}
	if (digest != cs_digest_tag_value(&fetch->entry))
		return refuse(transfer, SOURCE_CHANGED, "its bytes are not those that were listed");
	return source_check_seen(fetch, CS_SEEN_LISTED);
}

static int end_content(struct web_download *transfer, int rc)
{
	rc = web_judge(transfer->web, &transfer->request, rc);
	if (rc == 0 && !transfer->checked)
		rc = check_headers(transfer);
	if (rc == 0 && (!transfer->complete ||
			(needs_whole_body(transfer) && transfer->received < transfer->expected)))
		rc = refuse(transfer, -ECONNRESET, "the reply was cut short");
	if (rc == 0 && transfer->fetch->in_one_reply)
		rc = check_digest(transfer);
	/* What has been spilled cannot be vouched for, so no retry may build on it. */
	return rc < 0 && transfer->unsure ? SOURCE_CHANGED : rc;
}

int web_download_end(struct web_download *transfer, int rc)
{
	struct fetch *fetch = transfer->fetch;

	rc = rc == ENOUGH ? 0 : rc;
	rc = fetch->describe ? end_description(transfer, rc) : end_content(transfer, rc);
	stpcpy(fetch->why, transfer->request.why);
	fetch->retry_after = transfer->request.http.reply.retry_after;
	return rc;
}
