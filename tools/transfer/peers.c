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
/* So that a peer that hangs holds up few of them. */
#define REQUESTS_PER_PEER 4
/* Beyond the timeout, a request may take as long as its bytes would at this rate. */
#define SLOWEST_RATE 4e6
/* The rest after a failure doubles with each further one. */
#define REST_SECONDS 5.0
#define REST_DOUBLINGS_MAX 4

struct peer_request {
	struct request_queue *feed;
	struct fetch *fetch;
	unsigned owner;
	TAILQ_ENTRY(peer_request) link;
};

struct peer {
	unsigned requests, failures;
	double rests_until;
};

struct worker {
	struct peers *peers;
	struct batch *batch;
	pthread_t thread;
};

struct peers {
	struct cs_pool pool;
	uint64_t identity; /* of the source */
	const char *prefix, *token;
	bool secure;
	char dns_name[HOST_TEXT_MAX]; /* that all share, and so their certificates have; or "" */
	struct http_settings settings;
	atomic_bool refused;

	pthread_mutex_t lock; /* guards the rest */
	pthread_cond_t wake;
	TAILQ_HEAD(, peer_request) queue;
	struct peer each[CS_POOL_MAX];
	struct worker workers[WORKERS_MAX];
	unsigned worker_count, idle;
	bool closing;
};

/* Returns as batch_perform(), but with an error for any status but success. */
static int exchange(const struct peers *peers, unsigned owner, struct batch *batch)
{
	const struct cs_pool_node *member = &peers->pool.nodes[owner];
	char address[HOST_TEXT_MAX], server[sizeof("https://") + HOST_TEXT_MAX];
	struct http *http = &batch->request.http;

	snprintf(address, sizeof(address), "%.*s", (int)member->length, member->name);
	stpcpy(stpcpy(server, peers->secure ? "https://" : "http://"),
	       *peers->dns_name ? peers->dns_name : address);
	batch_begin(batch, server, peers->prefix, peers->token);
	http_connect_to(http, address);
	http_set_deadline(http, peers->settings.timeout + (double)batch->bytes / SLOWEST_RATE);
	return batch_perform(batch) ?: http_succeeded(http) ? 0 : -EREMOTEIO;
}

static void return_to_source(struct request_queue *feed, struct fetch *fetch)
{
	const bool has_offset = !(fetch->named.entry->locator & CS_LOCATOR_SEQUENTIAL);

	fetch->named = (struct named_file){ 0 };
	feed->give(feed, fetch, has_offset ? SOURCE_AGAIN : -ENODATA);
}

/* A long range comes a roomful at a time. */
static void conclude(struct peers *peers, struct peer_request *peer_request, bool sent)
{
	struct request_queue *feed = peer_request->feed;
	struct fetch *fetch = peer_request->fetch;

	free(peer_request);
	/* The source may have sent other ranges, of a version that the listing cannot confirm. */
	sent = sent && source_check_seen(fetch, CS_SEEN_LISTED) == 0;
	if (sent && fetch->length <= fetch->room)
		feed->give(feed, fetch, 0);
	else if (sent && !feed->spill(feed, fetch))
		feed->give(feed, fetch, SOURCE_CHANGED);
	else if (sent)
		peers_fetch(peers, feed, fetch);
	else
		return_to_source(feed, fetch);
}

static struct batch_item item_for(const struct peers *peers, struct peer_request *peer_request)
{
	const struct fetch *fetch = peer_request->fetch;
	const struct cs_entry *entry = fetch->named.entry;
	const struct wire_want want = { cs_entry_version(entry, peers->identity),
					fetch->offset - entry->locator,
					MIN(fetch->length, fetch->room) };

	return (struct batch_item){ want, fetch->named.path, fetch->data, peer_request };
}

/* Call with the lock. Moves queue for one owner into the batch, and returns the first, or NULL.
 */
static struct peer_request *gather(struct peers *peers, struct batch *batch)
{
	struct peer_request *first = TAILQ_FIRST(&peers->queue);

	while (first && peers->each[first->owner].requests == REQUESTS_PER_PEER)
		first = TAILQ_NEXT(first, link);
	batch_reset(batch, 0);
	for (struct peer_request *peer_request = first, *next;
	     peer_request && batch_has_room(batch); peer_request = next) {
		next = TAILQ_NEXT(peer_request, link);
		if (peer_request->owner != first->owner)
			continue;
		TAILQ_REMOVE(&peers->queue, peer_request, link);
		batch_add(batch, item_for(peers, peer_request));
	}
	return first;
}

static bool is_resting(const struct peer *peer)
{
	return clock_now() < peer->rests_until;
}

/* Call with the lock, which it lets go of meanwhile. */
static void run_batch(struct peers *peers, unsigned owner, struct batch *batch)
{
	struct peer *peer = &peers->each[owner];

	if (!is_resting(peer)) {
		int rc;

		peer->requests++;
		pthread_mutex_unlock(&peers->lock);
		rc = exchange(peers, owner, batch);
		if (batch->request.http.reply.status == 401)
			peers->refused = true;
		pthread_mutex_lock(&peers->lock);
		peer->requests--;
		if (rc == 0) {
			peer->failures = 0;
		} else if (!is_resting(peer)) {
			peer->rests_until = clock_now() + REST_SECONDS * (1 << peer->failures);
			peer->failures += peer->failures < REST_DOUBLINGS_MAX;
		}
	}
	pthread_mutex_unlock(&peers->lock);
	for (const struct batch_item *item = batch->items; item < batch->items + batch->count;
	     item++)
		conclude(peers, item->owner, item->status == WIRE_SENT);
	pthread_mutex_lock(&peers->lock);
}

static void call_worker(struct peers *peers);

static void *work(void *arg)
{
	const struct worker *worker = arg;
	struct peers *peers = worker->peers;

	pthread_mutex_lock(&peers->lock);
	while (!peers->closing) {
		const struct peer_request *first = gather(peers, worker->batch);

		if (first) {
			if (!TAILQ_EMPTY(&peers->queue))
				call_worker(peers);
			run_batch(peers, first->owner, worker->batch);
			continue;
		}
		peers->idle++;
		pthread_cond_wait(&peers->wake, &peers->lock);
		peers->idle--;
	}
	pthread_mutex_unlock(&peers->lock);
	batch_close(worker->batch);
	return NULL;
}

/* Call with the lock. It makes do with the workers that it has, if it cannot start another. */
static void call_worker(struct peers *peers)
{
	const unsigned most = MIN(REQUESTS_PER_PEER * (peers->pool.count - 1), WORKERS_MAX);
	struct worker *worker = &peers->workers[peers->worker_count];

	pthread_cond_signal(&peers->wake);
	if (peers->idle > 0 || peers->worker_count == most)
		return;
	*worker = (struct worker){ peers, batch_open(&peers->settings) };
	if (worker->batch && pthread_create(&worker->thread, NULL, work, worker) == 0)
		peers->worker_count++;
	else
		batch_close(worker->batch);
}

static bool enqueue(struct peers *peers, struct peer_request *peer_request)
{
	bool taken;

	pthread_mutex_lock(&peers->lock);
	call_worker(peers);
	taken = peers->worker_count > 0 && !is_resting(&peers->each[peer_request->owner]);
	if (taken)
		TAILQ_INSERT_TAIL(&peers->queue, peer_request, link);
	pthread_mutex_unlock(&peers->lock);
	return taken;
}

bool peers_own(const struct peers *peers, struct named_file file)
{
	return peers && file.path && wire_may_split(file.entry) &&
	       cs_pool_owner(&peers->pool, file.path) != peers->pool.self;
}

void peers_fetch(struct peers *peers, struct request_queue *feed, struct fetch *fetch)
{
	struct peer_request *peer_request = MIN(fetch->length, fetch->room) <= WIRE_PIECE_MAX
						    ? malloc(sizeof(*peer_request))
						    : NULL;

	if (peer_request)
		*peer_request =
			(struct peer_request){ feed, fetch,
					       cs_pool_owner(&peers->pool, fetch->named.path) };
	if (peer_request && enqueue(peers, peer_request))
		return;
	free(peer_request);
	return_to_source(feed, fetch);
}

bool peers_refuse_token(const struct peers *peers)
{
	return peers->refused;
}

bool peers_probe(struct peers *peers, unsigned member, char why[SOURCE_WHY_MAX])
{
	struct batch *batch = batch_open(&peers->settings);
	const int rc = batch ? exchange(peers, member, batch) : -ENOMEM;
	const long status = batch ? batch->request.http.reply.status : 0;

	if (status == 401)
		stpcpy(why, "it has another " WIRE_TOKEN_VARIABLE);
	else if (status == 404)
		stpcpy(why, "it has no dataset at that prefix");
	else if (status >= 300)
		sprintf(why, "it answers HTTP %ld", status);
	else
		stpcpy(why, !batch		  ? "out of memory"
			    : *batch->request.why ? batch->request.why
						  : batch->request.http.why);
	batch_close(batch);
	return rc == 0;
}

struct peers *peers_open(const struct cs_definition *definition, double timeout)
{
	const struct nodes_spec spec =
		nodes_spec_of(cs_definition_get(definition, NODES_KEY_PEERS, NULL) ?: "");
	struct peers *peers = calloc(1, sizeof(*peers));
	struct host host;
	const char *why;

	if (!peers || !cs_pool_read(&peers->pool, definition) ||
	    !(peers->token = wire_token(&why))) {
		free(peers);
		return NULL;
	}
	peers->identity = source_identity(definition);
	peers->prefix = cs_definition_get(definition, CS_KEY_PREFIX, NULL);
	peers->secure = spec.secure;
	if (!host_parse(&host, spec.list, strlen(spec.list)))
		snprintf(peers->dns_name, sizeof(peers->dns_name), "%s", spec.list);
	peers->settings = (struct http_settings){ timeout, .direct = true };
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
	peers->closing = true;
	pthread_cond_broadcast(&peers->wake);
	pthread_mutex_unlock(&peers->lock);
	for (unsigned i = 0; i < peers->worker_count; i++)
		pthread_join(peers->workers[i].thread, NULL);
	free(peers);
}
