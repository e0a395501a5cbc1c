/* Cuts the sorted list of missing members at each change of shard. */
#include "tools/fill/member_groups.h"

#include <errno.h>
#include <stdlib.h>

#include "cachestore/read/index_query.h"
#include "tools/util/array.h"

void member_groups_start(struct member_groups *groups, const struct cs_index *index,
			 struct cs_missing_members *members)
{
	*groups = (struct member_groups){ .index = index, .members = members };
	groups->rc = cs_missing_members_rewind(members);
	if (groups->rc == 0)
		groups->rc = cs_missing_members_next(members, &groups->next);
}

int member_groups_next(struct member_groups *groups, struct member_group *out)
{
	const uint64_t shard_id = groups->next.shard;

	out->count = 0;
	while (groups->rc > 0 && groups->next.shard == shard_id) {
		if (array_append(out->members, out->count, groups->next))
			groups->rc = cs_missing_members_next(groups->members, &groups->next);
		else
			groups->rc = -ENOMEM;
	}
	if (groups->rc < 0 || out->count == 0)
		return groups->rc;
	if (cs_shard_find(groups->index, shard_id, &out->shard, out->path) < 0)
		return -EBADMSG;
	return 1;
}

void member_group_release(struct member_group *group)
{
	free(group->members);
}
