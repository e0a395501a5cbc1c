#include "tools/fill/sharing.h"

#include "cachestore/read/index_query.h"
#include "cachestore/write/permissions.h"
#include "tools/fill/group_access.h"
#include "tools/util/report.h"
#include "tools/util/text.h"

struct review {
	struct group_access judge;
	const struct cs_index *index;
	struct cs_listing *listing;
	struct cs_shard shard; /* of the latest member */
	char shard_path[PATH_MAX];
};

static int review_shard(struct review *review, uint64_t id)
{
	struct cs_shard *shard = &review->shard;
	const int rc = cs_shard_find(review->index, id, shard, review->shard_path);

	if (rc < 0)
		return rc;
	group_access_entry(&review->judge, shard->path, &shard->file, NULL);
	return cs_listing_add_shard(review->listing, shard);
}

static int review_name(struct review *review, const char *path, struct cs_entry entry)
{
	const bool is_new_shard = entry.shard && entry.shard != review->shard.id;
	const int rc = is_new_shard ? review_shard(review, entry.shard) : 0;

	if (rc < 0)
		return rc;
	entry.flags &= ~CS_ENTRY_ALIAS;
	group_access_entry(&review->judge, path, &entry, &review->shard);
	return cs_listing_add(review->listing, path, &entry);
}

static int review_all(struct review *review)
{
	char path[PATH_MAX];
	struct cs_scan scan;
	int rc = review_name(review, "", review->index->root);

	if (rc < 0)
		return rc;
	for (rc = cs_scan_all(&scan, review->index); rc > 0; rc = cs_scan_next(&scan)) {
		rc = cs_scan_path(&scan, path) ?: review_name(review, path, scan.entry);
		if (rc < 0)
			break;
	}
	return rc;
}

static bool is_judged_for(const struct cs_update *update, gid_t group)
{
	return cs_grants_are_recorded(&update->index.root) &&
	       cs_shared_group(&update->dataset.definition) == group;
}

int sharing_publish(struct fill *fill, const struct cs_definition *definition)
{
	struct cs_update *update = &fill->update;
	struct review review = { .index = &update->index };
	struct cs_changes changes;
	int rc;

	group_access_init(&review.judge, fill);
	if (!group_access_is_needed(&review.judge) || is_judged_for(update, review.judge.group))
		return cs_update_publish(update, NULL, definition);
	review.judge.looks_again = true;
	rc = cs_listing_open(&review.listing, &update->dataset, CS_LISTING_MEMORY);
	rc = rc ?: review_all(&review);
	rc = rc ?: cs_listing_compare(review.listing, review.index, NULL, &changes);
	rc = rc ?: cs_update_publish(update, review.listing, definition);
	cs_listing_close(review.listing);
	return rc;
}

struct withheld {
	uint64_t files;
	char example[PATH_MAX];
	bool names; /* some directory is not the group's to list */
};

static bool hides_names(const struct cs_entry *entry, gid_t group)
{
	return S_ISDIR(entry->mode) && !(entry->flags & CS_ENTRY_REFUSED) &&
	       cs_grants_of(entry, group) != CS_GRANTS_ALL;
}

static int find_withheld(struct withheld *out, const struct cs_index *index,
			 const struct cs_id_set *shared, gid_t group)
{
	struct cs_scan scan;
	int rc;

	out->names = hides_names(&index->root, group);
	for (rc = cs_scan_all(&scan, index); rc > 0; rc = cs_scan_next(&scan)) {
		out->names |= hides_names(&scan.entry, group);
		if (S_ISREG(scan.entry.mode) && !cs_id_set_has(shared, scan.entry.id) &&
		    out->files++ == 0)
			cs_scan_path(&scan, out->example);
	}
	return rc;
}

int sharing_report(const struct fill *fill)
{
	const struct cs_dataset *dataset = &fill->update.dataset;
	const struct cs_index *index = &fill->update.index;
	const gid_t group = cs_shared_group(&dataset->definition);
	struct withheld withheld = { 0 };
	struct cs_id_set shared;
	int rc;

	if (!cs_grants_are_recorded(&index->root) || group == CS_NO_GROUP)
		return 0;
	rc = cs_permissions_find(&shared, dataset, index);
	rc = rc ?: find_withheld(&withheld, index, &shared, group);
	cs_id_set_release(&shared);
	if (rc < 0)
		return rc;

	if (!(cs_grants_of(&index->root, group) & X_OK))
		report("no file is shared: the group may not get to '%s' (open that and the directories above it to the group, and fill again)",
		       fill->address);
	else if (withheld.files > 0)
		report("not sharing %s that the source denies to the group, such as '%s'",
		       text_count(withheld.files, "file").text, withheld.example);
	if (withheld.names)
		report("the group can read the cache's index file, which has the names in directories that it may not list (--exclude those whose names are secret)");
	return 0;
}
