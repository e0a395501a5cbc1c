#include "cachestore/host/runtime/dirty_set.h"

#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

#include "cachestore/runtime/dirty_expiry.h"
#include "tests/unit/support.h"

/* Two views of one table, as a job and a fill have. */
static struct cs_dirty_set job, fill;

static void set_up(void)
{
	scratch_create();
	cr_assert_eq(cs_dirty_set_open(&job, scratch, "/data", false), 0);
	cr_assert_eq(cs_dirty_set_open(&fill, scratch, "/data", true), 0);
	cr_assert(cs_dirty_set_has(&job, 1), "a new table cannot know what was written before it");
	cs_dirty_set_expire(&fill, cs_dirty_set_begin_listing(&fill));
}

TestSuite(dirty_set, .init = set_up, .fini = scratch_remove);

static void mark(uint64_t first, uint64_t end)
{
	for (uint64_t ino = first; ino < end; ino++)
		cs_dirty_set_mark(&job, cs_dirty_set_inode_key(ino));
}

static uint64_t count_marked(uint64_t first, uint64_t end)
{
	uint64_t count = 0;

	for (uint64_t ino = first; ino < end; ino++)
		count += cs_dirty_set_has(&fill, cs_dirty_set_inode_key(ino));
	return count;
}

static void refill(void)
{
	cs_dirty_set_expire(&fill, cs_dirty_set_begin_listing(&fill));
}

Test(dirty_set, just_what_is_marked_shows_in_every_view)
{
	const uint64_t sequence = cs_dirty_set_sequence(&fill);

	cr_assert_not(cs_dirty_set_any(&fill));
	mark(0, 20000);
	cr_assert(cs_dirty_set_any(&fill));
	cr_assert_neq(cs_dirty_set_sequence(&fill), sequence);
	cr_assert_eq(count_marked(0, 20000), 20000);
	cr_assert_eq(count_marked(20000, 40000), 0);
}

Test(dirty_set, a_listing_expires_only_the_marks_from_before_it_began)
{
	uint32_t ticket;

	mark(0, 200);
	ticket = cs_dirty_set_begin_listing(&fill);
	mark(100, 300);
	cr_assert_eq(count_marked(0, 300), 300);
	cs_dirty_set_expire(&fill, ticket);
	cr_assert_eq(count_marked(0, 100), 0);
	cr_assert_eq(count_marked(100, 300), 200);
	refill();
	cr_assert_not(cs_dirty_set_any(&job));
}

Test(dirty_set, no_mark_expires_while_a_write_is_under_way)
{
	const int lock = cs_dirty_set_lock(&job);

	cr_assert_geq(lock, 0);
	mark(0, 1);
	refill();
	cr_assert_eq(count_marked(0, 1), 1);
	close(lock);
	refill();
	cr_assert_eq(count_marked(0, 1), 0);
}

Test(dirty_set, an_overflow_marks_everything_until_the_next_listing)
{
	mark(0, 200000);
	cr_assert_eq(count_marked(0, 300000), 300000);
	refill();
	mark(500000, 520000);
	cr_assert_eq(count_marked(0, 300000), 0);
	cr_assert_eq(count_marked(500000, 520000), 20000);
}

Test(dirty_set, processes_that_mark_at_once_lose_nothing)
{
	for (uint64_t child = 0; child < 4; child++) {
		if (fork() == 0) {
			mark(child * 10000, (child + 2) * 10000);
			_exit(0);
		}
	}
	while (wait(NULL) > 0)
		continue;
	cr_assert_eq(count_marked(0, 50000), 50000);
}

Test(dirty_set, a_damaged_table_is_replaced_only_when_asked)
{
	struct cs_dirty_set other;

	cr_assert_eq(truncate(job.path, 10), 0);
	cr_assert_eq(cs_dirty_set_open(&other, scratch, "/data", false), -EBADMSG);
	cr_assert_not(cs_dirty_set_any(&other));
	cr_assert_eq(cs_dirty_set_open(&other, scratch, "/data", true), 0);
	cs_dirty_set_close(&other);
}

Test(dirty_set, a_table_that_would_exceed_the_limit_on_file_size_is_refused_without_a_signal)
{
	struct cs_dirty_set other;

	limit_file_size(sizeof(*other.table) - 1);
	signal(SIGXFSZ, SIG_DFL);
	cr_assert_eq(cs_dirty_set_open(&other, scratch, "/other", false), -EFBIG);
}
