/* Reads a server's stream of entries. One that does not end as it should is no listing. */
#include <string.h>
#include <sys/param.h>

#include "cachestore/host/base/hash.h"
#include "tools/cluster/wire.h"
#include "tools/source/larder/larder_source.h"
#include "tools/util/clock.h"
#include "tools/util/report.h"

struct stream {
	struct web_request request;
	struct sink *sink;
	bool begun, ended;
	uint64_t hash;
	size_t filled; /* of the record */
	union {
		struct wire_entry entry;
		char record[sizeof(struct wire_entry) + 2 * PATH_MAX];
	};
};

static int refuse(struct stream *stream, int rc, const char *why)
{
	stpcpy(stream->request.why, why);
	return rc;
}

static int refuse_damage(struct stream *stream)
{
	return refuse(stream, -EREMOTEIO, "the listing was damaged on its way");
}

static bool is_sound(const struct wire_entry *given, const char *path, const char *target)
{
	if (strlen(path) != given->path_length || given->size > INT64_MAX ||
	    given->mtime_nsec >= 1000000000)
		return false;
	if (S_ISLNK(given->mode))
		return *path && given->target_length > 0 &&
		       !memchr(target, 0, given->target_length);
	return S_ISDIR(given->mode) || (S_ISREG(given->mode) && *path);
}

static int add_entry(struct stream *stream)
{
	const struct wire_entry *given = &stream->entry;
	const char *text = stream->record + sizeof(*given), *target = text + given->path_length;
	struct cs_entry entry = source_entry(S_IFREG);
	char path[PATH_MAX];

	*(char *)mempcpy(path, text, given->path_length) = '\0';
	if (!is_sound(given, path, target))
		return refuse_damage(stream);
	entry.mode = given->mode;
	entry.size = given->size;
	entry.mtime = (struct timespec){ given->mtime_sec, given->mtime_nsec };
	entry.flags = given->flags & WIRE_REFUSED ? CS_ENTRY_REFUSED : 0;
	if (!S_ISDIR(entry.mode)) {
		entry.tag = (const char *)&given->version;
		entry.tag_length = LARDER_SOURCE_TAG_LENGTH;
	}
	if (S_ISLNK(entry.mode)) {
		entry.target = target;
		entry.target_length = given->target_length;
	}
	return stream->sink->add_key(stream->sink, path, &entry);
}

/* How long the record is, as far as what has come of it tells. 0 if it is past the limits. */
static size_t record_length(const struct stream *stream)
{
	const struct wire_entry *entry = &stream->entry;

	if (!stream->begun)
		return sizeof(struct wire_head);
	if (stream->filled < sizeof(*entry))
		return sizeof(*entry);
	return MAX(entry->path_length, entry->target_length) < PATH_MAX
		       ? sizeof(*entry) + entry->path_length + entry->target_length
		       : 0;
}

static int take_record(struct stream *stream)
{
	const uint64_t before = stream->hash;

	stream->hash = cs_hash(stream->record, stream->filled, before);
	stream->filled = 0;
	if (!stream->begun) {
		stream->begun = true;
		return wire_head_is_known(stream->record)
			       ? 0
			       : refuse(stream, SOURCE_FATAL,
					"it is not a 'larder serve' of this version");
	}
	if (stream->entry.mode != 0)
		return add_entry(stream);
	stream->ended = true;
	return stream->entry.version == before ? 0 : refuse_damage(stream);
}

static int receive(struct http *http, const char *data, size_t length)
{
	struct stream *stream = (struct stream *)http;
	int rc = 0;

	while (rc == 0 && length > 0) {
		const size_t whole = record_length(stream),
			     count = MIN(length, whole - stream->filled);

		if (whole == 0 || stream->ended)
			return refuse_damage(stream);
		memcpy(stream->record + stream->filled, data, count);
		data += count;
		length -= count;
		stream->filled += count;
		if (stream->filled == record_length(stream))
			rc = take_record(stream);
	}
	return rc;
}

static int attempt(struct larder_source *served, struct stream *stream)
{
	struct http *http = &stream->request.http;
	struct url url;
	int rc;

	url_start(&url, served->server);
	url_add(&url, WIRE_ENTRIES);
	url_add_path(&url, served->prefix);
	http_begin(http, HTTP_GET, &url);
	http_set_bearer(http, served->token);
	http->receive = receive;
	stream->request.why[0] = '\0';
	stream->begun = stream->ended = false;
	stream->hash = stream->filled = 0;
	web_note_request(&served->web);
	rc = web_judge(&served->web, &stream->request, http_perform(http));
	return rc == 0 && !stream->ended ? refuse(stream, -ECONNRESET, "the listing was cut short")
					 : rc;
}

int larder_source_list(struct source *source, struct sink *sink)
{
	struct larder_source *served = (struct larder_source *)source;
	struct source_attempts attempts = { 0 };
	struct stream stream = { .sink = sink };
	double pause;
	int rc;

	http_init(&stream.request.http, &served->web.settings);
	while ((rc = attempt(served, &stream)) < 0 && !sink->failed &&
	       (pause = source_retry_pause(&attempts, served->web.tuning, rc, 0)) >= 0 &&
	       sink->restart(sink) == 0) {
		source->retries++;
		clock_sleep_until(clock_now() + pause);
	}
	if (rc < 0 && !sink->failed)
		report("cannot list '%s': %s%s", source->name, stream.request.why,
		       stream.request.http.error == -ECONNRESET && !served->web.reached
			       ? " (if it speaks TLS, write larders://)"
			       : "");
	http_release(&stream.request.http);
	return rc;
}
