#include "cachestore/space/quota.h"

#include <unistd.h>

#include "cachestore/write/write_lock.h"
#include "tests/unit/support.h"

#define MIB (INT64_C(1) << 20)

TestSuite(room, .init = sample_create, .fini = sample_remove);

/* The dataset takes a little over 1 MiB. */
static void open_room(struct cs_quota *room, struct cs_limits limits)
{
	const struct cs_dataset *dataset = &sample.update.dataset;

	sample_add_file("file", 1);
	sample_publish();
	cs_quota_init(room, dataset, &sample.update.index, limits,
		      cs_write_lock_try(scratch, dataset->name));
}

Test(room, nothing_is_taken_beyond_the_claim_and_a_refusal_names_the_limit)
{
	struct cs_quota room;

	open_room(&room, (struct cs_limits){ 4 * MIB, 100 * MIB });
	cr_assert_not(cs_quota_reserve(&room, 1));
	cr_assert_eq(cs_quota_acquire(&room, 50 * MIB), 0);
	cr_assert(cs_quota_reserve(&room, 2 * MIB));
	cr_assert_not(cs_quota_reserve(&room, MIB));
	cr_assert_eq(room.reached, CS_LIMIT_DATASET);
	cs_quota_release(&room, MIB);
	cr_assert(cs_quota_reserve(&room, MIB));
}

Test(room, what_another_has_claimed_is_not_there_until_it_lets_go)
{
	const int other = cs_write_lock_try(scratch, "+other");
	struct cs_quota room;

	open_room(&room, (struct cs_limits){ CS_UNLIMITED, 10 * MIB });
	cr_assert_eq(cs_write_lock_set_quota(other, 6 * MIB), 0);
	cr_assert_eq(cs_quota_acquire(&room, 5 * MIB), 0);
	cr_assert_not(cs_quota_reserve(&room, 3 * MIB));
	cr_assert_eq(room.reached, CS_LIMIT_CACHE);
	close(other);
	cr_assert_eq(cs_quota_acquire(&room, 5 * MIB), 0);
	cr_assert(cs_quota_reserve(&room, 5 * MIB));
}

Test(room, others_give_up_no_more_than_the_dataset_may_take)
{
	struct cs_quota room;

	open_room(&room, (struct cs_limits){ 12 * MIB, 10 * MIB });
	cr_assert_eq(cs_quota_shortage(&room, 5 * MIB), 0);
	cr_assert_eq(cs_quota_shortage(&room, 500 * MIB) / MIB, 2);
}

Test(room, a_full_disk_is_no_reason_to_evict_for_a_dataset_that_lacks_nothing)
{
	struct cs_quota room;

	open_room(&room, (struct cs_limits){ CS_UNLIMITED, CS_UNLIMITED, { .percent = 100 } });
	cr_assert_eq(cs_quota_shortage(&room, 0), 0);
	cr_assert_gt(cs_quota_shortage(&room, 1), 0);
}
