#include "tools/prefetch/tracker.h"

#include "cachestore/write/pack_writer.h"
#include "tests/unit/support.h"

#define FILES 1024
#define EPOCHS_MAX 40
#define SIZE 100
#define STRETCH 100

static uint64_t index_positions[FILES * EPOCHS_MAX];
static struct read_order order;
static struct tracker tracker;

static void prepare_ahead(void)
{
	while (tracker.cursor < tracker.job_position + STRETCH && tracker.cursor < order.count)
		tracker_advance(&tracker);
}

static void shuffle(uint64_t *items)
{
	for (size_t i = FILES - 1; i > 0; i--) {
		const size_t other = random_below(i + 1);
		const uint64_t item = items[i];

		items[i] = items[other];
		items[other] = item;
	}
}

/* Each epoch has every file, in an order of its own. */
static void start(size_t epochs)
{
	struct cs_entry entry;
	char name[16];

	for (int i = 0; i < FILES; i++) {
		snprintf(name, sizeof(name), "%d", i);
		sample_add_file(name, SIZE);
	}
	sample_add_file("unlisted", SIZE);
	sample_publish();
	order = (struct read_order){
		.index = &sample.update.index,
		.index_positions = index_positions,
		.count = FILES * epochs,
		.distinct_files = FILES,
	};
	for (size_t i = 0; i < order.count; i++) {
		snprintf(name, sizeof(name), "%zu", i % FILES);
		check(cs_index_locate(order.index, name, &entry, &index_positions[i]) == 0, "%s",
		      name);
	}
	for (size_t epoch = 0; epoch < epochs; epoch++)
		shuffle(index_positions + epoch * FILES);
	cr_assert_eq(tracker_init(&tracker, &order), 0);
	prepare_ahead();
}

static void finish(void)
{
	tracker_release(&tracker);
	sample_remove();
}

static uint64_t id_at(size_t position)
{
	return read_order_entry(&order, position).id;
}

static void open_at(size_t position)
{
	tracker_note(&tracker, id_at(position));
	check(tracker.job_position <= tracker.cursor, "after %zu", position);
	check(tracker.cost_ahead == (tracker.cursor - tracker.job_position) * cs_file_cost(SIZE),
	      "after %zu", position);
	prepare_ahead();
}

static void open_range(size_t first, size_t end)
{
	for (size_t position = first; position < end; position++)
		open_at(position);
}

TestSuite(tracker, .init = sample_create, .fini = finish, .timeout = 60);

Test(tracker, a_sample_of_the_opens_is_enough)
{
	start(1);
	for (size_t position = 0; position < FILES; position += 33) {
		open_at(position);
		check(tracker.job_position == position + 1, "%zu", position);
	}
	cr_assert_eq(tracker.cursor, FILES);
}

Test(tracker, files_that_are_not_listed_say_nothing)
{
	start(1);
	for (int i = 0; i < 50; i++)
		tracker_note(&tracker, sample_find("unlisted").id);
	cr_assert_eq(tracker.job_position, 0);
}

Test(tracker, a_worker_that_lags_does_not_pull_the_position_back)
{
	start(1);
	open_at(90);
	open_range(0, 90);
	cr_assert_eq(tracker.job_position, 91);
}

Test(tracker, strays_between_opens_in_order_move_nothing)
{
	start(1);
	for (size_t position = 0; position < 50; position++) {
		open_range(800, 800 + TRACKER_STRAYS - 1);
		open_at(position);
	}
	cr_assert_eq(tracker.job_position, 50);
}

Test(tracker, scattered_opens_move_nothing)
{
	start(1);
	for (int i = 0; i < 500; i++)
		open_at(STRETCH + random_below(FILES - STRETCH));
	cr_assert_eq(tracker.job_position, 0);
}

Test(tracker, a_job_that_resumes_or_restarts_is_found)
{
	start(1);
	open_range(700, 700 + TRACKER_STRAYS);
	cr_assert_eq(tracker.job_position, 700 + TRACKER_STRAYS);
	open_range(0, TRACKER_STRAYS);
	cr_assert_eq(tracker.job_position, TRACKER_STRAYS);
}

Test(tracker, workers_that_resume_batches_apart_are_found)
{
	start(1);
	for (size_t sample_number = 0; sample_number < 4; sample_number++)
		for (size_t worker = 0; worker < 3; worker++)
			open_at(500 + 40 * worker + sample_number);
	cr_assert_eq(tracker.job_position, 584);
}

Test(tracker, a_job_is_followed_from_one_epoch_into_the_next)
{
	start(3);
	for (size_t position = 0; position < order.count; position++) {
		open_at(position);
		check(tracker.job_position == position + 1, "%zu", position);
	}
	cr_assert_eq(tracker.cost_ahead, 0);
}

Test(tracker, a_job_that_resumes_in_another_epoch_is_found_there)
{
	const size_t starts[] = { 30 * FILES + 500, 2 * FILES + 10, 39 * FILES };

	start(EPOCHS_MAX);
	for (size_t i = 0; i < COUNT_OF(starts); i++) {
		open_range(starts[i], starts[i] + 100);
		cr_assert_eq(tracker.job_position, starts[i] + 100);
	}
}

Test(tracker, a_file_is_ahead_only_between_the_job_and_the_cursor)
{
	start(1);
	open_at(9);
	cr_assert_eq(tracker_find_ahead(&tracker, id_at(9)), TRACKER_NOWHERE);
	cr_assert_eq(tracker_find_ahead(&tracker, id_at(10)), 10);
	cr_assert_eq(tracker_find_ahead(&tracker, id_at(9 + STRETCH)), 9 + STRETCH);
	cr_assert_eq(tracker_find_ahead(&tracker, id_at(10 + STRETCH)), TRACKER_NOWHERE);
}
