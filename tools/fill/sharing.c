/* Gives an existing index the grants of a new group, and tells the user what the group gets. */
#include "tools/fill/sharing.h"

#include "cachestore/read/index_query.h"
#include "cachestore/write/permissions.h"
#include "tools/fill/group_access.h"
#include "tools/util/report.h"
#include "tools/util/text.h"

/* Copies an index into a listing, with new grants. */
struct regrant {
	struct group_access access;
	const struct cs_index *index;
	struct cs_listing *listing;
	struct cs_shard shard; /* that of the latest member */
	char shard_path[PATH_MAX];
};

static int copy_shard(struct regrant *regrant, uint64_t id)
{
	struct cs_shard *shard = &regrant->shard;
	const int rc = cs_shard_find(regrant->index, id, shard, regrant->shard_path);

	if (rc < 0)
		return rc;
	group_access_entry(&regrant->access, shard->path, &shard->file, NULL);
	return cs_listing_add_shard(regrant->listing, shard);
}

static int copy_name(struct regrant *regrant, const char *path, struct cs_entry entry)
{
	if (entry.shard && entry.shard != regrant->shard.id) {
		const int rc = copy_shard(regrant, entry.shard);

		if (rc < 0)
			return rc;
	}
	/* The indexer works out again which names are further hard links. */
	entry.flags &= ~CS_ENTRY_ALIAS;
	group_access_entry(&regrant->access, path, &entry, &regrant->shard);
	return cs_listing_add(regrant->listing, path, &entry);
}

static int copy_all_names(struct regrant *regrant)
{
	char path[PATH_MAX];
	struct cs_scan scan;
	int rc = copy_name(regrant, "", regrant->index->root);

	if (rc < 0)
		return rc;
	for (rc = cs_scan_all(&scan, regrant->index); rc > 0; rc = cs_scan_next(&scan)) {
		rc = cs_scan_path(&scan, path);
		if (rc == 0)
			rc = copy_name(regrant, path, scan.entry);
		if (rc < 0)
			break;
	}
	return rc;
}

static bool has_grants_for(const struct cs_update *update, gid_t group)
{
	return cs_grants_are_recorded(&update->index.root) &&
	       cs_shared_group(&update->dataset.definition) == group;
}

int sharing_publish(struct cs_update *update, const struct fill_source *source,
		    const struct cs_definition *definition)
{
	struct regrant regrant = { .index = &update->index };
	struct cs_changes changes;
	int rc;

	group_access_init(&regrant.access, source);
	if (!group_access_is_needed(&regrant.access) ||
	    has_grants_for(update, regrant.access.group))
		return cs_update_publish(update, NULL, definition);
	regrant.access.modes_may_be_stale = true;
	rc = cs_listing_open(&regrant.listing, &update->dataset, CS_LISTING_MEMORY);
	if (rc == 0)
		rc = copy_all_names(&regrant);
	if (rc == 0)
		rc = cs_listing_compare(regrant.listing, regrant.index, NULL, &changes);
	if (rc == 0)
		rc = cs_update_publish(update, regrant.listing, definition);
	cs_listing_close(regrant.listing);
	return rc;
}

/* What the source denies to the group. */
struct withheld {
	uint64_t files;
	char example[PATH_MAX]; /* the path of the first */
	bool names; /* the index has the names in a directory that the group may not list */
};

static bool hides_names(const struct cs_entry *entry, gid_t group)
{
	/* The index has no names from a directory that the fill itself was refused. */
	if (!S_ISDIR(entry->mode) || (entry->flags & CS_ENTRY_REFUSED))
		return false;
	return cs_grants_of(entry, group) != CS_GRANTS_ALL;
}

static int find_withheld(struct withheld *out, const struct cs_index *index,
			 const struct cs_id_set *shared, gid_t group)
{
	struct cs_scan scan;
	int rc;

	out->names = hides_names(&index->root, group);
	for (rc = cs_scan_all(&scan, index); rc > 0; rc = cs_scan_next(&scan)) {
		if (hides_names(&scan.entry, group))
			out->names = true;
		if (!S_ISREG(scan.entry.mode) || cs_id_set_has(shared, scan.entry.id))
			continue;
		if (out->files == 0)
			cs_scan_path(&scan, out->example);
		out->files++;
	}
	return rc;
}

int sharing_report(const struct cs_dataset *dataset, const struct cs_index *index,
		   const char *address)
{
	const gid_t group = cs_shared_group(&dataset->definition);
	struct withheld withheld = { 0 };
	struct cs_id_set shared;
	int rc;

	if (!cs_grants_are_recorded(&index->root) || group == CS_NO_GROUP)
		return 0;
	rc = cs_permissions_find(&shared, dataset, index);
	if (rc == 0)
		rc = find_withheld(&withheld, index, &shared, group);
	cs_id_set_release(&shared);
	if (rc < 0)
		return rc;

	if (!(cs_grants_of(&index->root, group) & X_OK))
		report("no file is shared: the group has no permission to enter '%s' (give the group access to it and to the directories above it, and fill again)",
		       address);
	else if (withheld.files > 0)
		report("not sharing %s that the source denies to the group, such as '%s'",
		       text_count(withheld.files, "file").text, withheld.example);
	if (withheld.names)
		report("the group can read the cache's index file, which shows the names in directories that the group may not list (--exclude any directory whose file names are secret)");
	return 0;
}
