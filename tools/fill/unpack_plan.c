/* Weighs a download of each shard against requests for its members, and against the quota. */
#include "tools/fill/unpack_plan.h"

#include <stdlib.h>
#include <unistd.h>

#include "cachestore/space/shard_budget.h"
#include "cachestore/write/pack_writer.h"
#include "tools/fill/member_groups.h"
#include "tools/util/array.h"

/* A further request takes about as long as this many more bytes of one download. */
#define REQUEST_BYTES (64 << 10)

static bool can_go_by_range(const struct member_group *group)
{
	return member_has_offset(&group->members[group->count - 1]);
}

/* Returns whether requests for the members would take less than half as long as a download. */
static bool is_cheaper_by_range(const struct member_group *group)
{
	uint64_t bytes = (group->count - 1) * REQUEST_BYTES;

	for (size_t i = 0; i < group->count; i++)
		bytes += group->members[i].size;
	return bytes < group->shard.file.size / 2;
}

static uint64_t cost_of_members(const struct member_group *group)
{
	uint64_t cost = 0;

	for (size_t i = 0; i < group->count; i++)
		cost += cs_file_cost(group->members[i].size);
	return cost;
}

static int plan_by_range(struct unpack_plan *plan, const struct member_group *group)
{
	if (!array_append(plan->by_range, plan->by_range_count, group->shard.id))
		return -ENOMEM;
	return 0;
}

static int plan_group(struct unpack_plan *plan, const struct member_group *group,
		      const struct cs_spool *spool, struct cs_unpack_budget *budget)
{
	const uint64_t cost = cost_of_members(group);
	const bool has_ranges = can_go_by_range(group);
	const int fd = cs_spool_open(spool, &group->shard);

	if (fd >= 0) {
		cs_unpack_budget_add_spooled(budget, cost);
		return close(fd) == 0 ? 0 : -errno;
	}
	if (has_ranges && is_cheaper_by_range(group))
		return plan_by_range(plan, group);
	if (cs_unpack_budget_admit(budget, group->shard.file.size, cost, !has_ranges))
		return shards_add(&plan->to_download, &group->shard);
	plan->has_deferred = true;
	return has_ranges ? plan_by_range(plan, group) : 0;
}

int unpack_plan_make(struct unpack_plan *plan, struct cs_space *space, const struct cs_id_set *only)
{
	struct cs_unpack_budget budget = cs_unpack_budget_start(space);
	struct member_group group = { 0 };
	struct member_groups groups;
	int rc;

	if (!cs_shard_any(space->index))
		return 0;
	rc = cs_missing_members_open(&plan->members, space->index, &space->slots, only);
	if (rc != 0)
		return rc;
	member_groups_start(&groups, space->index, plan->members);
	while (rc == 0) {
		rc = member_groups_next(&groups, &group);
		if (rc <= 0)
			break;
		rc = plan_group(plan, &group, &space->spool, &budget);
	}
	member_group_release(&group);
	return rc;
}

void unpack_plan_release(struct unpack_plan *plan)
{
	cs_missing_members_close(plan->members);
	shards_release(&plan->to_download);
	free(plan->by_range);
}
