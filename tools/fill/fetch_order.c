/* Fetches the files that a job is about to read. */
#include <sys/param.h>
#include <unistd.h>

#include "tools/fill/fetch.h"
#include "tools/prefetch/prefetcher.h"

/* The window takes at most this share of the dataset's room, and of the machine's memory. */
#define WINDOW_DIVISOR 4

static int run(struct fill *fill, struct transfer_queue *orders, struct intake *intake)
{
	struct engine_job job = fill_job(fill, orders, &intake->progress);
	struct engine_result result;
	int rc;

	job.poll_seconds = PREFETCHER_POLL_SECONDS;
	rc = engine_run(&job, &result);
	fill_add_result(fill, &result);
	return rc;
}

static int plan_window(struct fill *fill, struct prefetcher *follower, uint64_t missing)
{
	const uint64_t memory = (uint64_t)sysconf(_SC_PHYS_PAGES) * getpagesize();
	const int64_t left = cs_quota_left(&fill->room);
	const int64_t capacity = left + (int64_t)fill->survey.cached_cost;

	follower->window = MIN(fill->request->window, memory / WINDOW_DIVISOR);
	follower->recycles = missing > 0 && left < (int64_t)missing;
	if (!follower->recycles)
		return 0;
	fill->room.reached = fill->room.tightest;
	follower->window = MIN(follower->window, (uint64_t)MAX(capacity, 0) / WINDOW_DIVISOR);
	return fit_room(fill, window_size(follower->window), NULL);
}

static int follow(struct fill *fill, struct prefetcher *follower, struct intake *intake)
{
	int rc;

	follower->purpose = fill->purpose;
	follower->may_use_uring = fill->request->tuning.io != SOURCE_IO_THREADS;
	rc = prefetcher_init(follower) ?: run(fill, &follower->sequence.orders, intake);
	prefetcher_release(follower);
	return rc;
}

static int make_room(struct fill *fill, const struct read_order *order, uint64_t *missing)
{
	uint64_t dropped = fill->result->dropped_bytes;
	int rc;

	*missing = read_order_missing(order, &fill->slots);
	rc = fit_limits(fill,
			fill->request->follow || fill->wanted ? *missing
							      : fill->survey.missing_cost,
			&order->listed)
		     ?: fit_room(fill, *missing, &order->listed);
	/* Listed files may have gone with their pack, and then they need room too. */
	while (rc == 0 && fill->result->dropped_bytes != dropped) {
		const uint64_t before = *missing;

		dropped = fill->result->dropped_bytes;
		*missing = read_order_missing(order, &fill->slots);
		if (*missing > before)
			rc = cs_quota_acquire(&fill->room, *missing)
				     ?: fit_room(fill, *missing, &order->listed);
	}
	return rc;
}

int fetch_order(struct fill *fill, const struct read_order *order)
{
	const bool follows = fill->request->follow;
	struct prefetcher follower = { 0 };
	struct intake intake;
	uint64_t missing = 0;
	int rc = cs_id_set_init(&fill->ordered, order->index->next_id)
			 ?: make_room(fill, order, &missing);

	if (rc == 0 && follows)
		rc = plan_window(fill, &follower, missing);
	if (rc != 0 || (rc = intake_open(&intake, fill, missing, INGEST_PROMPT)) != 0)
		return rc;

	sequence_init(&follower.sequence, order,
		      (struct window){ &fill->slots, &fill->room, intake.store, &fill->ordered });
	rc = follows ? follow(fill, &follower, &intake)
		     : run(fill, &follower.sequence.orders, &intake);
	sequence_release(&follower.sequence);
	return intake_close(&intake, fill, rc);
}
