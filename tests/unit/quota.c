#include "cachestore/space/quota.h"

#include <unistd.h>

#include "cachestore/write/write_lock.h"
#include "tests/unit/support.h"

#define MIB (INT64_C(1) << 20)

TestSuite(quota, .init = sample_create, .fini = sample_remove);

/* The dataset takes a little over 1 MiB. */
static void open_quota(struct cs_quota *quota, struct cs_limits limits)
{
	const struct cs_dataset *dataset = &sample.update.dataset;

	sample_add_file("file", 1);
	sample_publish();
	cs_quota_init(quota, dataset, &sample.update.index, limits,
		      cs_write_lock_try(scratch, dataset->name));
}

Test(quota, nothing_is_reserved_beyond_the_quota_and_a_refusal_names_the_limit)
{
	struct cs_quota quota;

	open_quota(&quota, (struct cs_limits){ 4 * MIB, 100 * MIB });
	cr_assert_not(cs_quota_reserve(&quota, 1));
	cr_assert_eq(cs_quota_acquire(&quota, 50 * MIB), 0);
	cr_assert(cs_quota_reserve(&quota, 2 * MIB));
	cr_assert_not(cs_quota_reserve(&quota, MIB));
	cr_assert_eq(quota.reached, CS_LIMIT_DATASET);
	cs_quota_release(&quota, MIB);
	cr_assert(cs_quota_reserve(&quota, MIB));
}

Test(quota, what_another_has_acquired_is_not_there_until_it_lets_go)
{
	const int other = cs_write_lock_try(scratch, "+other");
	struct cs_quota quota;

	open_quota(&quota, (struct cs_limits){ CS_UNLIMITED, 10 * MIB });
	cr_assert_eq(cs_write_lock_set_quota(other, 6 * MIB), 0);
	cr_assert_eq(cs_quota_acquire(&quota, 5 * MIB), 0);
	cr_assert_not(cs_quota_reserve(&quota, 3 * MIB));
	cr_assert_eq(quota.reached, CS_LIMIT_CACHE);
	close(other);
	cr_assert_eq(cs_quota_acquire(&quota, 5 * MIB), 0);
	cr_assert(cs_quota_reserve(&quota, 5 * MIB));
}

Test(quota, others_give_up_no_more_than_the_dataset_may_take)
{
	struct cs_quota quota;

	open_quota(&quota, (struct cs_limits){ 12 * MIB, 10 * MIB });
	cr_assert_eq(cs_quota_shortage(&quota, 5 * MIB), 0);
	cr_assert_eq(cs_quota_shortage(&quota, 500 * MIB) / MIB, 2);
}

Test(quota, a_full_disk_is_no_reason_to_evict_for_a_dataset_that_lacks_nothing)
{
	struct cs_quota quota;

	open_quota(&quota, (struct cs_limits){ CS_UNLIMITED, CS_UNLIMITED, { .percent = 100 } });
	cr_assert_eq(cs_quota_shortage(&quota, 0), 0);
	cr_assert_gt(cs_quota_shortage(&quota, 1), 0);
}
