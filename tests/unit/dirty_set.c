#include "cachestore/host/runtime/dirty_set.h"

#include <signal.h>
#include <string.h>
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

/* These keys have the same first cell, which is the table's last, so their chain wraps around. */
static uint64_t chained(uint64_t number)
{
	return cs_dirty_set_inode_key(number) | (CS_DIRTY_SET_CELLS - 1);
}

static void flip(void *word, size_t bit)
{
	((unsigned char *)word)[bit / 8] ^= 1U << bit % 8;
}

static void assert_chain_is_marked(uint64_t first, uint64_t end)
{
	cr_assert(cs_dirty_set_any(&job));
	for (uint64_t number = first; number < end; number++)
		cr_assert(cs_dirty_set_has_exactly(&job, chained(number)));
}

/* The chain has two marks, an expired one and an unused cell when the bit flips. */
static void survive_flip(void *word, size_t bit)
{
	uint32_t ticket;

	job.table->cells[CS_DIRTY_SET_CELLS - 1] = 0;
	memset((void *)job.table->cells, 0, 8 * sizeof(*job.table->cells));
	for (uint64_t number = 10; number < 13; number++)
		cs_dirty_set_mark(&job, chained(number));
	job.table->head.round += CS_DIRTY_SET_STEP;
	cs_dirty_set_expire(&fill, job.table->head.round);
	cs_dirty_set_mark(&job, chained(0));
	cs_dirty_set_mark(&job, chained(1));

	flip(word, bit);
	assert_chain_is_marked(0, 2);
	cs_dirty_set_mark(&job, chained(2));
	assert_chain_is_marked(0, 3);
	ticket = cs_dirty_set_begin_listing(&fill);
	assert_chain_is_marked(0, 3);
	cs_dirty_set_mark(&job, chained(3));
	cs_dirty_set_expire(&fill, ticket);
	assert_chain_is_marked(3, 4);
	for (uint64_t number = 0; number < 3; number++)
		cr_assert_not(cs_dirty_set_has(&job, chained(number)), "bit %zu", bit);
}

Test(dirty_set, no_flipped_bit_loses_a_mark_and_the_next_listing_mends_it)
{
	struct cs_dirty_set_table *table = job.table;
	const size_t counter_bits = 8 * (sizeof(table->head) - sizeof(table->head.magic));

	for (size_t bit = 0; bit < counter_bits; bit++)
		survive_flip((void *)&table->head.sequence, bit);
	for (size_t cell = CS_DIRTY_SET_CELLS - 1; cell < CS_DIRTY_SET_CELLS + 3; cell++)
		for (size_t bit = 0; bit < 64; bit++)
			survive_flip((void *)&table->cells[cell % CS_DIRTY_SET_CELLS], bit);
}

Test(dirty_set, no_flipped_bit_ends_an_overflow)
{
	struct cs_dirty_set_head *head = &job.table->head;

	mark(0, 200000);
	for (size_t bit = 8 * sizeof(head->magic); bit < 8 * sizeof(*head); bit++) {
		flip(head, bit);
		cr_assert(cs_dirty_set_any(&job) && cs_dirty_set_overflows(&job, 0));
		flip(head, bit);
	}
}

Test(dirty_set, a_flipped_magic_number_takes_the_table_out_of_use)
{
	struct cs_dirty_set other;

	for (size_t bit = 0; bit < 64; bit++) {
		flip(&job.table->head, bit);
		cr_assert(cs_dirty_set_is_lost(&job));
		cr_assert_eq(cs_dirty_set_open(&other, scratch, "/data", false), -EBADMSG);
		flip(&job.table->head, bit);
	}
}

Test(dirty_set, two_flipped_bits_or_a_changed_byte_never_make_a_valid_word)
{
	for (unsigned high = 0; high < 64; high++) {
		for (unsigned low = 0; low < high; low++) {
			cr_assert_not(cs_dirty_set_is_valid((1ULL << high) + (1ULL << low)));
			cr_assert_not(cs_dirty_set_is_valid((1ULL << high) - (1ULL << low)));
		}
	}
	for (uint64_t change = 1; change < 256; change++)
		for (unsigned shift = 0; shift < 64; shift += 8)
			cr_assert_not(cs_dirty_set_is_valid(change << shift));
}

/* Sets a mark as release 0.1.0 does, in a cell that must be unused. */
static void mark_unchecked(uint64_t ino, uint32_t round)
{
	const uint64_t key = cs_dirty_set_inode_key(ino);

	cr_assert_eq(job.table->cells[key % CS_DIRTY_SET_CELLS], 0);
	job.table->cells[key % CS_DIRTY_SET_CELLS] = key >> 32 << 32 | round;
	job.table->head.last_mark_round = round;
}

Test(dirty_set, the_marks_of_the_first_release_count_before_and_after_the_conversion)
{
	struct cs_dirty_set_head *head = &job.table->head;
	const uint64_t key = cs_dirty_set_inode_key(2);
	uint32_t ticket;

	head->magic = CS_DIRTY_SET_UNCHECKED_MAGIC;
	head->round = head->oldest_round = 5;
	head->last_overflow_round = 1;
	mark_unchecked(0, 4);
	cr_assert_not(cs_dirty_set_any(&job));
	mark_unchecked(1, 5);
	mark(2, 3);
	cr_assert_eq(job.table->cells[key % CS_DIRTY_SET_CELLS], key >> 32 << 32 | 5);
	cr_assert(count_marked(1, 3) == 2 && count_marked(0, 1000) == 2);

	ticket = cs_dirty_set_begin_listing(&fill);
	cr_assert_eq(head->magic, CS_DIRTY_SET_MAGIC);
	cr_assert(count_marked(1, 3) == 2 && count_marked(0, 1000) == 2);
	mark_unchecked(3, head->round);
	cs_dirty_set_expire(&fill, ticket);
	cr_assert(count_marked(3, 4) == 1 && count_marked(0, 1000) == 1);
}
