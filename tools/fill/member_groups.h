/* Reads the members that the cache lacks, one shard at a time. Threads: calls must not overlap. */
#ifndef TOOLS_FILL_MEMBER_GROUPS_H
#define TOOLS_FILL_MEMBER_GROUPS_H

#include "cachestore/write/missing_members.h"

/* One shard, and its missing members. Zero it at first, and release it after its last use. */
struct member_group {
	struct cs_shard shard;
	struct cs_member *members; /* sorted by locator, so those that have no offset come last */
	size_t count;
	char path[PATH_MAX]; /* the shard's */
};

/* The fields are private. */
struct member_groups {
	const struct cs_index *index;
	struct cs_missing_members *members;
	struct cs_member next; /* the first of the next group */
	int rc;		       /* of reading that */
};

/* Starts from the first shard. An error shows at the next call. */
void member_groups_start(struct member_groups *groups, const struct cs_index *index,
			 struct cs_missing_members *members);
/* Returns 1 with the next group, 0 at the end, or an error. */
int member_groups_next(struct member_groups *groups, struct member_group *out);

void member_group_release(struct member_group *group);

/* Returns whether a member lies in its shard as it is, so that it can be read without a walk. */
static inline bool member_has_offset(const struct cs_member *member)
{
	return !(member->locator & CS_LOCATOR_SEQUENTIAL);
}

#endif
