#include "cachestore/space/fill_stats.h"

#include <unistd.h>

#include "tests/unit/support.h"

/* No count would arrive at this. */
#define STORED 99

static void create_counted(void)
{
	sample_create();
	sample_add_file("a", 10);
	sample_add_file("b", 20);
	sample_publish();
	cr_assert_eq(
		cs_fill_stats_write(&sample.update.dataset, &sample.update.index, STORED, 0, true),
		0);
}

TestSuite(fill_stats, .init = create_counted, .fini = sample_remove);

static struct cs_fill_stats read_tally(void)
{
	struct cs_fill_stats fill_stats;

	cr_assert_eq(cs_fill_stats_read(&sample.update.dataset, &sample.update.index, &fill_stats),
		     0);
	return fill_stats;
}

Test(fill_stats, it_is_believed_until_the_packs_change)
{
	cr_assert_eq(read_tally().missing_files, STORED);
	sample_store((const char *[]){ "a", NULL });
	cr_assert(read_tally().missing_files == 1 && read_tally().missing_bytes == 20);
}

Test(fill_stats, it_is_not_believed_of_another_index)
{
	sample_add_file("c", 5);
	sample_publish();
	cr_assert_eq(read_tally().missing_bytes, 5);
}

Test(fill_stats, only_a_fill_changes_the_time_of_the_last_fill)
{
	const uint64_t filled_at = read_tally().filled_at;

	cr_assert_eq(cs_fill_stats_write(&sample.update.dataset, &sample.update.index, 0, 0, false),
		     0);
	cr_assert(filled_at > 0 && read_tally().filled_at == filled_at);
}

Test(fill_stats, a_running_count_is_believed_while_it_is_kept_and_once_it_is_closed)
{
	struct cs_running_stats running;

	cs_running_stats_open(&running, &sample.update.dataset, &sample.update.index);
	sample_store((const char *[]){ "a", NULL });
	cr_assert_eq(read_tally().missing_files, STORED);
	cs_running_stats_set(&running, 1, 0);
	cr_assert_eq(read_tally().missing_files, STORED - 1);
	cs_running_stats_close(&running, -2, 0);
	cr_assert_eq(read_tally().missing_files, STORED + 2);
	cr_assert_gt(read_tally().filled_at, 0);
}

Test(fill_stats, a_running_count_whose_writer_died_is_neither_believed_nor_built_on)
{
	struct cs_running_stats running;

	cs_running_stats_open(&running, &sample.update.dataset, &sample.update.index);
	close(running.fd);
	cr_assert_eq(read_tally().missing_files, 2);
	cs_running_stats_open(&running, &sample.update.dataset, &sample.update.index);
	cr_assert_eq(read_tally().missing_files, 2);
	cs_running_stats_close(&running, 0, 0);
	cr_assert_eq(read_tally().missing_files, 2);
}
