/*
 * A dataset that `larder serve` offers, as a source: larder://HOST:PORT/PREFIX, or larders:// for
 * TLS. Each worker thread has one connection, and asks for a whole batch of ranges in one request.
 */
#include "tools/source/larder/larder_source.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "tools/source/common/kind.h"
#include "tools/source/larder/batch.h"
#include "tools/util/report.h"
#include "tools/util/threads.h"

/* With up to 4 MiB in each request, this many can carry 2 GB/s over a round trip of 30 ms. */
#define CONNECTIONS 16

struct workers {
	struct threads threads;
	struct larder_source *larder;
	struct request_queue *queue;
	atomic_uint busy_count;
};

/* These three statuses concern the whole dataset, so no other request would succeed. */
static int explain_refusal(struct web *web, struct web_request *request, int rc)
{
	(void)web;
	switch (request->http.reply.status) {
	case 401:
		return web_fail(request, SOURCE_FATAL,
				"the server has a different " WIRE_TOKEN_VARIABLE);
	case 404:
		return web_fail(
			request, SOURCE_FATAL,
			"the server has no dataset at that prefix ('larder status' there lists them)");
	case 422:
		return web_fail(
			request, SOURCE_FATAL,
			"the server's copy is damaged (run 'larder verify --repair' there)");
	default:
		return rc;
	}
}

static void add_fetch(struct batch *batch, struct fetch *fetch)
{
	struct batch_item item = {
		.want = { .offset = fetch->offset, .length = fetch->length },
		.path = fetch->path,
		.data = fetch->data,
		.owner = fetch,
	};

	if (fetch->entry.tag_length == LARDER_SOURCE_TAG_LENGTH)
		memcpy(&item.want.version, fetch->entry.tag, LARDER_SOURCE_TAG_LENGTH);
	batch_add(batch, item);
}

/* Starts a batch with one fetch, and adds as many more as are ready and fit. */
static void gather_batch(struct batch *batch, struct request_queue *queue, struct fetch *first)
{
	batch_reset(batch, WIRE_RELAY);
	add_fetch(batch, first);
	while (batch_can_add(batch)) {
		struct fetch *fetch = queue->take(queue, false);

		if (!fetch)
			return;
		add_fetch(batch, fetch);
	}
}

static int check_stamp(const struct batch_item *item)
{
	struct fetch *fetch = item->owner;

	if (!(fetch->entry.flags & CS_ENTRY_UNVERSIONED))
		return 0;
	if (source_check_seen(fetch, source_seen_of(&item->stamp, sizeof(item->stamp))) == 0)
		return 0;
	stpcpy(fetch->why, "the server's copy has been replaced since a part of it was fetched");
	return SOURCE_CHANGED;
}

/* Returns the result of one fetch in a batch, and sets its `why`. */
static int item_result(const struct batch *batch, const struct batch_item *item, int request_rc)
{
	struct fetch *fetch = item->owner;

	switch (item->status) {
	case WIRE_SENT:
		return check_stamp(item);
	case WIRE_CHANGED:
		stpcpy(fetch->why,
		       "the server no longer has that version (run the fill again there, and then here)");
		return SOURCE_CHANGED;
	case WIRE_UNCACHED:
		stpcpy(fetch->why,
		       "the server has not cached it, and cannot fetch it on demand (run a fill there)");
		return -ENODATA;
	case WIRE_FAILED:
		stpcpy(fetch->why,
		       "the server has not cached it, and cannot read it from the source");
		return -EREMOTEIO;
	default: /* the request failed before the response reached this item */
		stpcpy(fetch->why, batch->request.why);
		return request_rc;
	}
}

/* Makes the request, and ends every fetch in the batch. */
static void send_batch(struct workers *workers, struct batch *batch)
{
	struct larder_source *larder = workers->larder;
	struct request_queue *queue = workers->queue;
	int rc;

	web_note_request(&larder->web);
	batch_begin(batch, larder->server, larder->prefix, larder->token);
	rc = batch_perform(batch);
	rc = web_result(&larder->web, &batch->request, rc);
	for (size_t i = 0; i < batch->count; i++) {
		const struct batch_item *item = &batch->items[i];

		queue->complete(queue, item->owner, item_result(batch, item, rc));
	}
}

static void *run_worker(void *arg)
{
	struct workers *workers = arg;
	struct request_queue *queue = workers->queue;
	struct batch *batch = NULL;
	struct fetch *fetch;

	while ((fetch = queue->take(queue, true))) {
		const unsigned busy_count = ++workers->busy_count;

		if (!batch)
			batch = batch_open(&workers->larder->web.settings);
		if (batch) {
			gather_batch(batch, queue, fetch);
			/* Keep one worker idle for the next batch, up to one for each job. */
			threads_grow(&workers->threads,
				     MIN(busy_count + 1, queue->jobs / WIRE_WANTS_MAX));
			send_batch(workers, batch);
		} else {
			queue->complete(queue, fetch, -ENOMEM);
		}
		workers->busy_count--;
	}
	batch_close(batch);
	return NULL;
}

static void larder_source_fetch(struct source *source, struct request_queue *queue)
{
	struct workers workers = {
		.threads = { .work = run_worker, .arg = &workers },
		.larder = (struct larder_source *)source,
		.queue = queue,
	};

	http_start_library();
	threads_run_and_join(&workers.threads);
}

/* Parses the HOST:PORT of an address. Returns as host_parse(). */
static const char *parse_host(struct host *out, const char *address)
{
	const char *start = strstr(address, "://") + strlen("://");

	return host_parse(out, start, url_path(address) - start);
}

static const char *address_problem(const char *address)
{
	const char *prefix = url_path(address);
	const bool has_prefix = prefix[strspn(prefix, "/")] != '\0';
	struct host host;
	const char *problem = parse_host(&host, address);

	if (problem)
		return problem;
	if (!*host.name || !has_prefix)
		return "write larder://HOST:PORT/PREFIX, with the prefix that the dataset has on that host";
	return NULL;
}

static void set_server(struct larder_source *larder, const char *address)
{
	const bool uses_tls = strncmp(address, "larders:", strlen("larders:")) == 0;
	char *after_scheme = stpcpy(larder->server, uses_tls ? "https://" : "http://");
	struct host host = { .port = -1 };

	parse_host(&host, address); /* address_problem() has checked it */
	if (host.port < 0)
		host.port = WIRE_PORT;
	host_format(after_scheme, &host);
}

static int larder_source_open(struct source **out, const char *address,
			      const struct cs_definition *definition,
			      const struct source_tuning *tuning)
{
	const char *why;
	const char *token = wire_token(&why);
	struct larder_source *larder;
	struct source *source;

	(void)definition;
	if (!token) {
		report("cannot open source '%s': %s", address, why);
		return -EINVAL;
	}
	larder = malloc(sizeof(*larder));
	if (!larder) {
		report("cannot open source '%s': out of memory", address);
		return -ENOMEM;
	}
	web_init(&larder->web, address, tuning);
	larder->web.settings.direct = true;
	larder->web.explain = explain_refusal;
	larder->prefix = url_path(address);
	larder->token = token;
	set_server(larder, address);

	source = &larder->web.source;
	source->list = larder_source_list;
	source->fetch = larder_source_fetch;
	source->engine = "larder";
	source->first_jobs = CONNECTIONS;
	source->batch = WIRE_WANTS_MAX;
	source->range_max = WIRE_CHUNK_MAX;
	source->streams = false;
	*out = source;
	return 0;
}

const struct source_kind larder_source_kind = {
	.name = "a larder:// source",
	.schemes = { "larder", "larders" },
	.address_problem = address_problem,
	.address_has_prefix = true,
	.manifest = SOURCE_MANIFEST_REFUSED,
	.has_modes = true,
	.remedy = "check that 'larder serve' runs there, and has the same " WIRE_TOKEN_VARIABLE,
	.open = larder_source_open,
};
