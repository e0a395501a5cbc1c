#include "tools/source/larder/larder_source.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "tools/source/common/kind.h"
#include "tools/source/larder/batch.h"
#include "tools/util/report.h"
#include "tools/util/threads.h"

/* With up to 4 MiB in each request, that fills 2 GB/s at a distance of 30 ms. */
#define CONNECTIONS 16

struct crew {
	struct threads threads;
	struct larder_source *served;
	struct request_queue *feed;
	atomic_uint busy;
};

static int explain(struct web *web, struct web_request *request, int rc)
{
	const long status = request->http.reply.status;

	(void)web;
	if (status == 401)
		stpcpy(request->why, "the server has another " WIRE_TOKEN_VARIABLE);
	else if (status == 404)
		stpcpy(request->why,
		       "the server has no dataset at that prefix ('larder status' there lists them)");
	else if (status == 422)
		stpcpy(request->why,
		       "the server's copy is damaged (run 'larder verify --repair' there)");
	else
		return rc;
	return SOURCE_FATAL;
}

static void add(struct batch *batch, struct fetch *fetch)
{
	struct wire_want want = { 0, fetch->offset, fetch->length };

	if (fetch->entry.tag_length == LARDER_SOURCE_TAG_LENGTH)
		memcpy(&want.version, fetch->entry.tag, LARDER_SOURCE_TAG_LENGTH);
	batch_add(batch, (struct batch_item){ want, fetch->path, fetch->data, fetch });
}

/* `rc` is the request's. */
static int result_of(const struct batch *batch, const struct batch_item *item, int rc)
{
	struct fetch *fetch = item->owner;

	switch (item->status) {
	case WIRE_SENT:
		return 0;
	case WIRE_CHANGED:
		stpcpy(fetch->why,
		       "the server no longer has that version (run the fill again there, and then here)");
		return SOURCE_CHANGED;
	case WIRE_UNCACHED:
		stpcpy(fetch->why,
		       "the server has not cached it, and cannot fetch it alone (run a fill there)");
		return -ENODATA;
	case WIRE_FAILED:
		stpcpy(fetch->why,
		       "the server has not cached it, and cannot read it from the source");
		return -EREMOTEIO;
	default:
		stpcpy(fetch->why, batch->request.why);
		return rc;
	}
}

static void exchange(struct crew *crew, struct batch *batch)
{
	struct larder_source *served = crew->served;
	int rc;

	web_note_request(&served->web);
	batch_begin(batch, served->server, served->prefix, served->token);
	rc = web_judge(&served->web, &batch->request, batch_perform(batch));
	for (const struct batch_item *item = batch->items; item < batch->items + batch->count;
	     item++)
		crew->feed->give(crew->feed, item->owner, result_of(batch, item, rc));
}

static void *work(void *arg)
{
	struct crew *crew = arg;
	struct request_queue *feed = crew->feed;
	struct batch *batch = NULL;

	for (struct fetch *fetch; (fetch = feed->take(feed, true));) {
		const unsigned busy = ++crew->busy;

		batch = batch ?: batch_open(&crew->served->web.settings);
		if (batch) {
			batch_reset(batch, WIRE_RELAY);
			do
				add(batch, fetch);
			while (batch_has_room(batch) && (fetch = feed->take(feed, false)));
			threads_grow(&crew->threads, MIN(busy + 1, feed->jobs / WIRE_WANTS_MAX));
			exchange(crew, batch);
		} else {
			feed->give(feed, fetch, -ENOMEM);
		}
		crew->busy--;
	}
	batch_close(batch);
	return NULL;
}

static void served_fetch(struct source *source, struct request_queue *feed)
{
	struct crew crew = { { work, &crew }, (struct larder_source *)source, feed };

	http_start_library();
	threads_run_and_join(&crew.threads);
}

static void served_close(struct source *source)
{
	free(source);
}

static void locate(struct larder_source *served, const char *address)
{
	const char *start = strstr(address, "://") + strlen("://");
	const bool secure = strncmp(address, "larders:", strlen("larders:")) == 0;
	struct host host = { "", -1 };

	served->prefix = url_path(address);
	host_parse(&host, start, served->prefix - start);
	host.port = host.port < 0 ? WIRE_PORT : host.port;
	host_format(stpcpy(served->server, secure ? "https://" : "http://"), &host);
}

static int larder_source_open(struct source **out, const char *address,
			      const struct cs_definition *definition,
			      const struct source_tuning *tuning)
{
	const char *why = "out of memory", *token;
	struct larder_source *served = malloc(sizeof(*served));
	struct source *source = (struct source *)served;

	(void)definition;
	if (!served || !(token = wire_token(&why))) {
		report("cannot open source '%s': %s", address, why);
		free(served);
		return -EINVAL;
	}
	web_init(&served->web, address, tuning);
	served->web.settings.direct = true;
	served->web.explain = explain;
	served->token = token;
	locate(served, address);
	source->list = larder_source_list;
	source->fetch = served_fetch;
	source->close = served_close;
	source->engine = "larder";
	source->first_jobs = CONNECTIONS;
	source->batch = WIRE_WANTS_MAX;
	source->range_max = WIRE_PIECE_MAX;
	source->streams = false;
	*out = source;
	return 0;
}

static const char *address_problem(const char *address)
{
	const char *authority = strstr(address, "://") + strlen("://");
	const char *prefix = url_path(address);
	const bool has_prefix = prefix[strspn(prefix, "/")] != '\0';
	struct host host;
	const char *problem = host_parse(&host, authority, prefix - authority);

	if (problem)
		return problem;
	if (!*host.name || !has_prefix)
		return "write larder://HOST:PORT/PREFIX, with the prefix that the dataset has on that host";
	return NULL;
}

const struct source_kind larder_source_kind = {
	.name = "a larder:// source",
	.schemes = { "larder", "larders" },
	.address_problem = address_problem,
	.address_has_prefix = true,
	.manifest = SOURCE_MANIFEST_REFUSED,
	.has_modes = true,
	.remedy = "check that 'larder serve' runs there, and has this " WIRE_TOKEN_VARIABLE,
	.open = larder_source_open,
};
