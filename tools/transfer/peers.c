/*
 * The client side of a pool. Fetches for all peers wait in one queue. A worker takes the oldest
 * whose peer is not busy, adds the others for that peer, and sends them as one batch. Workers are
 * started as they are needed.
 */
#include "tools/transfer/peers.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <sys/queue.h>

#include "tools/cluster/nodes.h"
#include "tools/net/host.h"
#include "tools/source/larder/batch.h"
#include "tools/util/clock.h"

#define WORKERS_MAX 32
/* This limit keeps a peer that hangs from holding up many workers. */
#define BATCHES_PER_PEER 4
/* On top of the timeout, a batch may take as long as its bytes would at this many a second. */
#define SLOWEST_RATE 4e6
/* A peer that fails is not used for this long. The time doubles with each further failure. */
#define BACKOFF_SECONDS 5.0
#define BACKOFF_DOUBLINGS_MAX 4

/* A fetch that waits in the queue, or belongs to the worker whose batch it is in. */
struct peer_request {
	struct request_queue *requests; /* that the fetch is given back to */
	struct fetch *fetch;
	unsigned node; /* that owns the file */
	TAILQ_ENTRY(peer_request) link;
};

struct peer {
	unsigned batches;  /* in flight */
	unsigned failures; /* in a row, up to BACKOFF_DOUBLINGS_MAX */
	double backoff_until;
};

struct worker {
	struct peers *peers;
	struct batch *batch; /* belongs to the worker's thread */
	pthread_t thread;
};

struct peers {
	/* These do not change after peers_open(). */
	struct cs_pool pool;
	uint64_t source_identity;
	const char *prefix, *token;
	bool uses_tls;
	/* If --peers is one DNS name for all nodes, their certificates have that name. Else "". */
	char dns_name[HOST_TEXT_MAX];
	struct http_settings settings;

	atomic_bool token_was_refused;

	/* The lock guards the rest. It is never held during a call to a peer or to the engine. */
	pthread_mutex_t lock;
	pthread_cond_t wake;
	TAILQ_HEAD(, peer_request) queue;
	struct peer nodes[CS_POOL_MAX];
	struct worker workers[WORKERS_MAX];
	unsigned worker_count, idle_count;
	bool is_closing;
};

/* Returns as batch_perform(), except that any HTTP status but success is an error. */
static int call_peer(const struct peers *peers, unsigned node, struct batch *batch)
{
	const struct cs_pool_node *peer = &peers->pool.nodes[node];
	char address[HOST_TEXT_MAX], server[sizeof("https://") + HOST_TEXT_MAX];
	struct http *http = &batch->request.http;
	char *host;
	int rc;

	snprintf(address, sizeof(address), "%.*s", (int)peer->length, peer->name);
	host = stpcpy(server, peers->uses_tls ? "https://" : "http://");
	stpcpy(host, *peers->dns_name ? peers->dns_name : address);

	batch_begin(batch, server, peers->prefix, peers->token);
	http_connect_to(http, address);
	http_set_deadline(http, peers->settings.timeout + (double)batch->bytes / SLOWEST_RATE);
	rc = batch_perform(batch);
	if (rc != 0)
		return rc;
	return http_succeeded(http) ? 0 : -EREMOTEIO;
}

static void return_to_source(struct request_queue *requests, struct fetch *fetch)
{
	const bool has_offset = !(fetch->named.entry->locator & CS_LOCATOR_SEQUENTIAL);

	fetch->named = (struct named_file){ 0 };
	requests->complete(requests, fetch, has_offset ? SOURCE_AGAIN : -ENODATA);
}

/* Frees the request, and passes on its fetch. Call without the lock. */
static void finish_request(struct peers *peers, struct peer_request *request, bool was_sent)
{
	struct request_queue *requests = request->requests;
	struct fetch *fetch = request->fetch;

	free(request);
	/* The source may have sent other ranges, of a version that the listing cannot confirm. */
	if (!was_sent || source_check_seen(fetch, CS_SEEN_LISTED) != 0) {
		return_to_source(requests, fetch);
		return;
	}
	if (fetch->length <= fetch->buffer_size) {
		requests->complete(requests, fetch, 0);
		return;
	}
	/* The range is longer than its buffer, so the rest takes another request. */
	if (requests->spill(requests, fetch))
		peers_fetch(peers, requests, fetch);
	else
		requests->complete(requests, fetch, SOURCE_CHANGED);
}

static size_t wanted_length(const struct fetch *fetch)
{
	return MIN(fetch->length, fetch->buffer_size);
}

static struct batch_item item_for(const struct peers *peers, struct peer_request *request)
{
	const struct fetch *fetch = request->fetch;
	const struct cs_entry *entry = fetch->named.entry;
	const struct wire_want want = {
		.version = cs_entry_version(entry, peers->source_identity),
		/* A member's fetch counts from the start of its shard, but a peer does not. */
		.offset = fetch->offset - entry->locator,
		.length = wanted_length(fetch),
	};

	return (struct batch_item){
		.want = want,
		.path = fetch->named.path,
		.data = fetch->data,
		.owner = request,
	};
}

/*
 * Moves the queued requests for one peer into the batch, and sets `node` to that peer. Returns
 * false if no request can be sent yet. Call with the lock.
 */
static bool gather_batch(struct peers *peers, struct batch *batch, unsigned *node)
{
	struct peer_request *request = TAILQ_FIRST(&peers->queue);

	while (request && peers->nodes[request->node].batches == BATCHES_PER_PEER)
		request = TAILQ_NEXT(request, link);
	if (!request)
		return false;

	*node = request->node;
	batch_reset(batch, 0);
	while (request && batch_can_add(batch)) {
		struct peer_request *next = TAILQ_NEXT(request, link);

		if (request->node == *node) {
			TAILQ_REMOVE(&peers->queue, request, link);
			batch_add(batch, item_for(peers, request));
		}
		request = next;
	}
	return true;
}

static bool is_backing_off(const struct peer *peer)
{
	return clock_now() < peer->backoff_until;
}

/* Batches that fail at the same time count as one failure. */
static void start_backoff(struct peer *peer)
{
	if (is_backing_off(peer))
		return;
	peer->backoff_until = clock_now() + BACKOFF_SECONDS * (1 << peer->failures);
	if (peer->failures < BACKOFF_DOUBLINGS_MAX)
		peer->failures++;
}

/* Call with the lock, which this releases while it waits for the peer. */
static void send_batch(struct peers *peers, unsigned node, struct batch *batch)
{
	struct peer *peer = &peers->nodes[node];
	int rc;

	peer->batches++;
	pthread_mutex_unlock(&peers->lock);
	rc = call_peer(peers, node, batch);
	if (batch->request.http.reply.status == 401)
		peers->token_was_refused = true;
	pthread_mutex_lock(&peers->lock);
	peer->batches--;

	if (rc == 0)
		peer->failures = 0;
	else
		start_backoff(peer);
}

/* Call with the lock, which this releases for a time. */
static void run_batch(struct peers *peers, unsigned node, struct batch *batch)
{
	if (!is_backing_off(&peers->nodes[node]))
		send_batch(peers, node, batch);

	pthread_mutex_unlock(&peers->lock);
	for (size_t i = 0; i < batch->count; i++)
		finish_request(peers, batch->items[i].owner, batch->items[i].status == WIRE_SENT);
	pthread_mutex_lock(&peers->lock);
}

static void wake_worker(struct peers *peers);

static void *run_worker(void *arg)
{
	const struct worker *worker = arg;
	struct peers *peers = worker->peers;

	pthread_mutex_lock(&peers->lock);
	while (!peers->is_closing) {
		unsigned node;

		if (gather_batch(peers, worker->batch, &node)) {
			if (!TAILQ_EMPTY(&peers->queue))
				wake_worker(peers);
			run_batch(peers, node, worker->batch);
		} else {
			peers->idle_count++;
			pthread_cond_wait(&peers->wake, &peers->lock);
			peers->idle_count--;
		}
	}
	pthread_mutex_unlock(&peers->lock);
	batch_close(worker->batch);
	return NULL;
}

/*
 * Wakes an idle worker, or else starts another. If that fails, the workers that exist do the work.
 * Call with the lock.
 */
static void wake_worker(struct peers *peers)
{
	const unsigned limit = MIN(BATCHES_PER_PEER * (peers->pool.count - 1), WORKERS_MAX);
	struct worker *worker;

	pthread_cond_signal(&peers->wake);
	if (peers->idle_count > 0 || peers->worker_count == limit)
		return;

	worker = &peers->workers[peers->worker_count];
	*worker = (struct worker){ .peers = peers, .batch = batch_open(&peers->settings) };
	if (!worker->batch)
		return;
	if (pthread_create(&worker->thread, NULL, run_worker, worker) != 0) {
		batch_close(worker->batch);
		return;
	}
	peers->worker_count++;
}

/* Returns false if the fetch cannot go to its peer. */
static bool enqueue(struct peers *peers, struct request_queue *requests, struct fetch *fetch)
{
	struct peer_request *request;
	bool is_queued;

	if (wanted_length(fetch) > WIRE_CHUNK_MAX)
		return false;
	request = malloc(sizeof(*request));
	if (!request)
		return false;
	*request = (struct peer_request){
		.requests = requests,
		.fetch = fetch,
		.node = cs_pool_owner(&peers->pool, fetch->named.path),
	};

	pthread_mutex_lock(&peers->lock);
	wake_worker(peers);
	is_queued = peers->worker_count > 0 && !is_backing_off(&peers->nodes[request->node]);
	if (is_queued)
		TAILQ_INSERT_TAIL(&peers->queue, request, link);
	pthread_mutex_unlock(&peers->lock);

	if (!is_queued)
		free(request);
	return is_queued;
}

void peers_fetch(struct peers *peers, struct request_queue *requests, struct fetch *fetch)
{
	if (!enqueue(peers, requests, fetch))
		return_to_source(requests, fetch);
}

bool peers_should_fetch(const struct peers *peers, struct named_file file)
{
	if (!peers || !file.path || !wire_may_split(file.entry))
		return false;
	return cs_pool_owner(&peers->pool, file.path) != peers->pool.self;
}

bool peers_refuse_token(const struct peers *peers)
{
	return peers->token_was_refused;
}

static void explain_response(const struct batch *batch, char why[SOURCE_WHY_MAX])
{
	const long status = batch->request.http.reply.status;

	if (status == 401)
		stpcpy(why, "it has a different " WIRE_TOKEN_VARIABLE);
	else if (status == 404)
		stpcpy(why, "it has no dataset at that prefix");
	else if (status >= 300)
		sprintf(why, "it responds with HTTP %ld", status);
	else if (*batch->request.why)
		stpcpy(why, batch->request.why);
	else
		stpcpy(why, batch->request.http.why);
}

bool peers_probe(struct peers *peers, unsigned node, char why[SOURCE_WHY_MAX])
{
	struct batch *batch = batch_open(&peers->settings);
	int rc;

	if (!batch) {
		stpcpy(why, "out of memory");
		return false;
	}
	rc = call_peer(peers, node, batch);
	explain_response(batch, why);
	batch_close(batch);
	return rc == 0;
}

/* Takes the scheme, and any DNS name, from --peers as the user gave it. */
static void read_peers_option(struct peers *peers, const struct cs_definition *definition)
{
	const char *option = cs_definition_get(definition, NODES_KEY_PEERS, NULL);
	const struct nodes_spec spec = nodes_parse_spec(option ? option : "");
	struct host host;
	const bool is_one_name = host_parse(&host, spec.hosts, strlen(spec.hosts)) == NULL;

	peers->uses_tls = spec.uses_tls;
	if (is_one_name)
		snprintf(peers->dns_name, sizeof(peers->dns_name), "%s", spec.hosts);
}

struct peers *peers_open(const struct cs_definition *definition, double timeout)
{
	const char *why;
	const char *token = wire_token(&why);
	struct peers *peers;

	if (!token)
		return NULL;
	peers = calloc(1, sizeof(*peers));
	if (!peers)
		return NULL;
	if (!cs_pool_read(&peers->pool, definition)) {
		free(peers);
		return NULL;
	}
	peers->token = token;
	peers->source_identity = source_identity(definition);
	peers->prefix = cs_definition_get(definition, CS_KEY_PREFIX, NULL);
	read_peers_option(peers, definition);
	peers->settings = (struct http_settings){ .timeout = timeout, .direct = true };
	pthread_mutex_init(&peers->lock, NULL);
	pthread_cond_init(&peers->wake, NULL);
	TAILQ_INIT(&peers->queue);
	return peers;
}

void peers_close(struct peers *peers)
{
	if (!peers)
		return;
	pthread_mutex_lock(&peers->lock);
	peers->is_closing = true;
	pthread_cond_broadcast(&peers->wake);
	pthread_mutex_unlock(&peers->lock);
	for (unsigned i = 0; i < peers->worker_count; i++)
		pthread_join(peers->workers[i].thread, NULL);
	free(peers);
}
