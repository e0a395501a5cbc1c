/* Checks that the other nodes of a pool answer for a dataset. */
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/param.h>

#include "tools/cluster/wire.h"
#include "tools/doctor/doctor.h"
#include "tools/transfer/peers.h"
#include "tools/util/text.h"
#include "tools/util/threads.h"

#define AT_ONCE 64
#define PATIENCE_SECONDS 10

struct round {
	struct cs_pool pool;
	struct peers *peers;
	atomic_uint next;
	char faults[CS_POOL_MAX][SOURCE_WHY_MAX];
};

static void *probe(void *arg)
{
	struct round *round = arg;

	for (unsigned i; (i = round->next++) < round->pool.count;)
		if (i == round->pool.self || peers_probe(round->peers, i, round->faults[i]))
			*round->faults[i] = '\0';
	return NULL;
}

static void check(struct doctor *doctor, struct round *round, const char *prefix)
{
	const struct cs_pool *pool = &round->pool;
	bool all_answer = true;

	threads_run(MIN(pool->count, AT_ONCE), probe, round);
	for (unsigned i = 0; i < pool->count; i++) {
		if (!*round->faults[i])
			continue;
		all_answer = false;
		doctor_say(
			doctor, VERDICT_WARN,
			"run the same fill there, and 'larder serve --listen' with this token; or fill again with other --peers",
			"the share of '%s' that '%.*s' owns comes from the source: %s", prefix,
			(int)pool->nodes[i].length, pool->nodes[i].name, round->faults[i]);
	}
	if (all_answer)
		doctor_ok(doctor, "'%s' has %s, and each answers", prefix,
			  text_count(pool->count - 1, "peer").text);
}

void doctor_check_pool(struct doctor *doctor, const struct cs_definition *definition)
{
	const char *prefix = cs_definition_get(definition, CS_KEY_PREFIX, NULL), *why = "";
	struct round *round = calloc(1, sizeof(*round));

	doctor->topic = "peers";
	if (round && cs_pool_read(&round->pool, definition)) {
		if (wire_token(&why) && !(round->peers = peers_open(definition, PATIENCE_SECONDS)))
			why = "out of memory";
		if (round->peers)
			check(doctor, round, prefix);
		else
			doctor_say(doctor, VERDICT_WARN,
				   "give the job the token that the servers have",
				   "no peer is asked for '%s': %s", prefix, why);
		peers_close(round->peers);
	}
	free(round);
}
