/* Checks that the other nodes of a dataset's pool respond, by probing many of them at once. */
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/param.h>

#include "tools/cluster/wire.h"
#include "tools/doctor/doctor.h"
#include "tools/transfer/peers.h"
#include "tools/util/text.h"
#include "tools/util/threads.h"

#define WORKERS_MAX 64
#define PEER_TIMEOUT_SECONDS 10

struct pool_check {
	struct cs_pool pool;
	struct peers *peers;
	atomic_uint next_node;			  /* the first that no worker has taken yet */
	char errors[CS_POOL_MAX][SOURCE_WHY_MAX]; /* for each node; "" if it responded */
};

static void *probe_nodes(void *arg)
{
	struct pool_check *check = arg;

	for (;;) {
		const unsigned node = atomic_fetch_add(&check->next_node, 1);

		if (node >= check->pool.count)
			return NULL;
		if (node == check->pool.self)
			continue;
		if (peers_probe(check->peers, node, check->errors[node]))
			check->errors[node][0] = '\0';
	}
}

static void check_peers(struct doctor *doctor, struct pool_check *check, const char *prefix)
{
	const struct cs_pool *pool = &check->pool;
	bool all_respond = true;

	threads_run(MIN(pool->count, WORKERS_MAX), probe_nodes, check);
	for (unsigned i = 0; i < pool->count; i++) {
		if (!*check->errors[i])
			continue;
		all_respond = false;
		doctor_say(
			doctor, VERDICT_WARN,
			"on that node, run the same fill, and 'larder serve --listen' with the same LARDER_TOKEN; or fill again with other --peers",
			"the partition of '%s' that '%.*s' owns comes from the source: %s", prefix,
			(int)pool->nodes[i].length, pool->nodes[i].name, check->errors[i]);
	}
	if (all_respond)
		doctor_ok(doctor, "'%s' has %s, and each responds", prefix,
			  text_count(pool->count - 1, "peer").text);
}

/* Returns NULL, and sets *why, if no peer can be called. */
static struct peers *open_peers(const struct cs_definition *definition, const char **why)
{
	struct peers *peers;

	if (!wire_token(why))
		return NULL;
	peers = peers_open(definition, PEER_TIMEOUT_SECONDS);
	if (!peers)
		*why = "out of memory";
	return peers;
}

void doctor_check_pool(struct doctor *doctor, const struct cs_definition *definition)
{
	const char *prefix = cs_definition_get(definition, CS_KEY_PREFIX, NULL);
	struct pool_check *check = calloc(1, sizeof(*check));
	const char *why = "";

	doctor->topic = "peers";
	if (!check || !cs_pool_read(&check->pool, definition))
		goto out;
	check->peers = open_peers(definition, &why);
	if (!check->peers) {
		doctor_say(doctor, VERDICT_WARN, "give the job the token that the servers have",
			   "a job cannot fetch '%s' from its peers: %s", prefix, why);
		goto out;
	}
	check_peers(doctor, check, prefix);
	peers_close(check->peers);
out:
	free(check);
}
