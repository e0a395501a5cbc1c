/* The tuner against simulated servers, in simulated time. */
#include "tools/transfer/tuner.h"

#include <math.h>
#include <stdlib.h>
#include <sys/param.h>

#include "tests/unit/support.h"
#include "tools/source/common/source.h"

#define MINUTE 60.0
#define SEEDS 8
#define FIRST_JOBS 32

/* A request waits its turn for one processor, and then for the network. */
struct server {
	double latency, service; /* seconds */
	double crowd;		 /* so many requests in flight double the service time; or 0 */
	unsigned limit;		 /* it throttles the requests past this many; or 0 */
	double down_from, down_until;
	double batch;  /* with only so many in flight, the service time is double the least */
	unsigned most; /* what the tuner is told that it can bear; or 0 */
};

struct reply {
	double at;
	unsigned round;
	enum tuner_event event;
};

struct simulation {
	const struct server *server;
	struct tuner tuner;
	unsigned short chance[3];
	double now, busy_until, slowness, slowness_until;
	struct reply heap[SOURCE_JOBS_MAX]; /* soonest first */
	unsigned in_flight, most_in_flight, admitted, done, refused;
};

static void push(struct simulation *run, double at, enum tuner_event event)
{
	unsigned place = run->in_flight++;

	for (; place > 0 && run->heap[(place - 1) / 2].at > at; place = (place - 1) / 2)
		run->heap[place] = run->heap[(place - 1) / 2];
	run->heap[place] = (struct reply){ at, run->tuner.round, event };
}

static struct reply pop(struct simulation *run)
{
	const struct reply first = run->heap[0], last = run->heap[--run->in_flight];
	unsigned place = 0;

	for (unsigned child; (child = 2 * place + 1) < run->in_flight; place = child) {
		child +=
			child + 1 < run->in_flight && run->heap[child + 1].at < run->heap[child].at;
		if (run->heap[child].at >= last.at)
			break;
		run->heap[place] = run->heap[child];
	}
	run->heap[place] = last;
	return first;
}

static double noise(struct simulation *run, double spread)
{
	return 1 + spread * (2 * erand48(run->chance) - 1);
}

/* Each request varies by 30%, one in a hundred straggles, and the whole machine drifts by 10%. */
static void request(struct simulation *run)
{
	const struct server *server = run->server;
	const double crowding = server->crowd > 0 ? 1 + run->admitted / server->crowd : 1;
	double latency = server->latency * noise(run, 0.3) * (erand48(run->chance) < 0.01 ? 5 : 1);

	if (run->now >= run->slowness_until) {
		run->slowness = noise(run, 0.1);
		run->slowness_until = run->now + 0.5 * noise(run, 0.9);
	}
	latency *= run->slowness;
	if (run->now >= server->down_from && run->now < server->down_until) {
		push(run, run->now + latency, TUNER_FAILED);
	} else if (server->limit && run->admitted >= server->limit) {
		push(run, run->now + latency, TUNER_THROTTLED);
	} else {
		const double service = server->service * (1 + server->batch / ++run->admitted);

		run->busy_until = MAX(run->busy_until, run->now) +
				  service * crowding * run->slowness * noise(run, 0.3);
		push(run, run->busy_until + latency, TUNER_DONE);
	}
}

static void simulate(struct simulation *run, const struct server *server, unsigned jobs, bool fixed,
		     unsigned seed)
{
	*run = (struct simulation){ server, .chance = { 1, seed, 7919 * seed } };
	tuner_init(&run->tuner, jobs, server->most, fixed);
	tuner_restart(&run->tuner);
	while (run->now < MINUTE) {
		struct reply reply;

		while (run->in_flight < run->tuner.jobs)
			request(run);
		run->most_in_flight = MAX(run->most_in_flight, run->in_flight);
		reply = pop(run);
		run->now = reply.at;
		run->admitted -= reply.event == TUNER_DONE;
		run->done += reply.event == TUNER_DONE;
		run->refused += reply.event == TUNER_THROTTLED;
		tuner_note(&run->tuner, run->now, reply.round, reply.event, 4096);
	}
}

static unsigned best_fixed(const struct server *server)
{
	struct simulation run;
	unsigned most = 0;

	for (unsigned jobs = 1; jobs <= SOURCE_JOBS_MAX; jobs *= 2) {
		simulate(&run, server, jobs, true, 0);
		most = MAX(most, run.done);
	}
	return most;
}

static void assert_share(struct server server, unsigned first_jobs, double share)
{
	const double best = best_fixed(&server);
	struct simulation run;

	for (unsigned seed = 0; seed < SEEDS; seed++) {
		simulate(&run, &server, first_jobs, false, seed);
		cr_expect_geq(run.done / best, share, "%.3f, with seed %u, ending at %u jobs",
			      run.done / best, seed, run.tuner.best);
		cr_expect_leq(run.refused, run.done / 10, "%u were throttled, and %u served",
			      run.refused, run.done);
	}
}

static void assert_keeps_up(struct server server)
{
	assert_share(server, FIRST_JOBS, 0.9);
}

Test(tuner, keeps_up_where_latency_is_the_bound)
{
	assert_keeps_up((struct server){ 0.02, 200e-6, 4000 });
	assert_keeps_up((struct server){ 0.1, 200e-6, 4000 });
	assert_keeps_up((struct server){ 0.2, 50e-6 });
}

Test(tuner, keeps_up_where_the_processor_is_the_bound)
{
	assert_keeps_up((struct server){ 0.0005, 300e-6, 1000 });
	assert_keeps_up((struct server){ 0.0005, 300e-6, 100 });
}

Test(tuner, keeps_up_where_each_step_gains_less_than_the_last)
{
	assert_keeps_up((struct server){ 0.002, 200e-6, 4000, .batch = 40 });
}

Test(tuner, keeps_up_with_a_server_that_throttles_and_seldom_provokes_it)
{
	static const unsigned limits[] = { 3, 10, 23, 45, 60, 90, 200 };

	for (size_t i = 0; i < COUNT_OF(limits); i++)
		assert_keeps_up((struct server){ 0.05, 20e-6, .limit = limits[i] });
}

Test(tuner, recovers_from_an_outage)
{
	assert_keeps_up((struct server){ 0.02, 200e-6, 4000, 0, 20, 25 });
	assert_keeps_up((struct server){ 0.1, 400e-6, 4000, 0, 20, 25 });
}

Test(tuner, recovers_from_a_remembered_number_that_is_far_off)
{
	assert_share((struct server){ 0.02, 200e-6, 4000 }, 1, 0.9);
	/* This starts at a third of the best rate, and six halvings away from it. */
	assert_share((struct server){ 0.002, 200e-6, 500 }, SOURCE_JOBS_MAX, 0.85);
}

Test(tuner, does_not_pile_up_requests_that_gain_nothing)
{
	const struct server server = { 0.005, 500e-6 };
	struct simulation run;

	for (unsigned seed = 0; seed < SEEDS; seed++) {
		simulate(&run, &server, FIRST_JOBS, false, seed);
		cr_expect_leq(run.tuner.best, 256, "%u, with seed %u", run.tuner.best, seed);
	}
}

Test(tuner, reaches_what_the_source_can_bear_and_never_passes_it)
{
	static const unsigned starts[] = { 1, 40, 500 };
	const struct server server = { 0.1, 50e-6, 0, 0, 20, 25, .most = 40 };
	struct simulation run;

	for (size_t i = 0; i < COUNT_OF(starts); i++) {
		simulate(&run, &server, starts[i], false, i);
		cr_expect_eq(run.most_in_flight, 40, "%u, from %u", run.most_in_flight, starts[i]);
		cr_expect_geq(run.tuner.best, 30, "%u, from %u", run.tuner.best, starts[i]);
	}
}

Test(tuner, leaves_a_fixed_number_alone)
{
	struct simulation run;

	simulate(&run, &(struct server){ 0.1, 1e-3, .limit = 4 }, 20, true, 0);
	cr_assert_gt(run.refused, 0);
	cr_assert_eq(run.tuner.jobs, 20);
	cr_assert_not(run.tuner.informed);
}

Test(tuner, one_burst_of_refusals_cuts_the_number_once)
{
	struct tuner tuner;
	unsigned round;

	tuner_init(&tuner, 100, 0, false);
	tuner_restart(&tuner);
	round = tuner.round;
	for (int i = 0; i < 100; i++)
		tuner_note(&tuner, 1, round, TUNER_THROTTLED, 0);
	cr_assert_eq(tuner.jobs, 70);
}
