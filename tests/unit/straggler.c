/* Tests which connections and requests count as too slow. */
#include "tools/net/straggler.h"

#include "tests/unit/support.h"

#define SMALL 4096
#define LARGE (16 << 20)

static struct straggler straggler = { .lock = PTHREAD_MUTEX_INITIALIZER };

static void note_many(unsigned count, uint16_t port, uint64_t bytes, double seconds)
{
	while (count-- > 0)
		straggler_note(&straggler, port, bytes, seconds);
}

Test(straggler, three_slow_requests_in_a_row_mark_their_connection_once)
{
	note_many(20, 1, SMALL, 0.02);
	note_many(2, 2, SMALL, 0.2);
	cr_assert_not(straggler_should_replace(&straggler, 2));
	note_many(1, 2, SMALL, 0.2);
	cr_assert_not(straggler_should_replace(&straggler, 1));
	cr_assert(straggler_should_replace(&straggler, 2));
	cr_assert_not(straggler_should_replace(&straggler, 2));
}

Test(straggler, a_quick_request_clears_the_record)
{
	note_many(20, 1, SMALL, 0.02);
	note_many(2, 2, SMALL, 0.2);
	note_many(1, 2, SMALL, 0.02);
	note_many(2, 2, SMALL, 0.2);
	cr_assert_not(straggler_should_replace(&straggler, 2));
}

Test(straggler, a_delay_that_the_scheduler_could_cause_is_forgiven)
{
	note_many(20, 1, SMALL, 0.001);
	note_many(5, 2, SMALL, 0.04);
	cr_assert_not(straggler_should_replace(&straggler, 2));
}

Test(straggler, large_requests_are_not_compared_with_small_ones)
{
	note_many(20, 1, SMALL, 0.02);
	note_many(20, 2, LARGE, 2);
	cr_assert_not(straggler_should_replace(&straggler, 2));
}

Test(straggler, what_is_usual_follows_a_server_that_slows_down)
{
	note_many(20, 1, SMALL, 0.02);
	note_many(100, 1, SMALL, 0.5);
	cr_assert_not(straggler_should_replace(&straggler, 1));
}

Test(straggler, a_request_is_hopeless_only_if_starting_again_would_be_much_quicker)
{
	cr_assert_not(straggler_is_hopeless(&straggler, LARGE, 0, 100), "nothing is known yet");
	note_many(20, 1, LARGE, 0.5);
	cr_assert(straggler_is_hopeless(&straggler, LARGE, LARGE / 16, 2));
	cr_assert(straggler_is_hopeless(&straggler, LARGE, 0, 3));
	cr_assert_not(straggler_is_hopeless(&straggler, LARGE, 1, 0.9), "it has only just started");
	cr_assert_not(straggler_is_hopeless(&straggler, LARGE, LARGE - 4096, 10),
		      "it is nearly done");
}
