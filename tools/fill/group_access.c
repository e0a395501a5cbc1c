#include "tools/fill/group_access.h"

#include <stdio.h>
#include <string.h>

#include "cachestore/host/base/hash.h"
#include "cachestore/write/permissions.h"
#include "tools/source/address.h"
#include "tools/source/dir/acl.h"

void group_access_init(struct group_access *judge, const struct fill *fill)
{
	const bool has_modes = source_kind_of(fill->address)->has_modes;

	*judge = (struct group_access){
		.group = has_modes ? cs_shared_group(&fill->request->definition) : CS_NO_GROUP,
		.tree = address_is_path(fill->address) ? fill->source->name : NULL,
		.archive = fill->archive,
	};
}

/* With an ACL, the mode's group bits are only its mask. */
static unsigned grants_by_rules(const struct group_access *judge, const char *path, mode_t mode,
				gid_t owning_group)
{
	const int by_acl = acl_grants(path, owning_group, judge->group);

	if (by_acl == -ENODATA)
		return cs_grants_of_mode(mode, owning_group, judge->group);
	return by_acl < 0 ? 0 : by_acl;
}

static bool may_search(struct group_access *judge, const char *dir)
{
	const uint64_t hash = cs_hash(dir, strlen(dir), 0);
	_Atomic uint64_t *known = &judge->open_dirs[hash % GROUP_ACCESS_RECENT_DIRS];
	struct stat st;

	if (*known == hash)
		return true;
	if (stat(dir, &st) != 0 || !(grants_by_rules(judge, dir, st.st_mode, st.st_gid) & X_OK))
		return false;
	*known = hash;
	return true;
}

/* Whether the group may search every directory above what `path` leads to. */
static bool may_reach(struct group_access *judge, const char *path)
{
	char real[PATH_MAX];

	if (!realpath(path, real))
		return false;
	for (char *slash; (slash = strrchr(real, '/')) > real;) {
		*slash = '\0';
		if (!may_search(judge, real))
			return false;
	}
	return may_search(judge, "/");
}

/*
 * For a name of which the listing does not tell enough. `if_absent` is for one that is
 * not there.
 */
static unsigned grants_by_asking(struct group_access *judge, const char *path, unsigned if_absent)
{
	struct stat st;

	if (lstat(path, &st) != 0)
		return errno == ENOENT || errno == ENOTDIR ? if_absent : 0;
	if (S_ISLNK(st.st_mode) && (!may_reach(judge, path) || stat(path, &st) != 0))
		return 0;
	return grants_by_rules(judge, path, st.st_mode, st.st_gid);
}

static bool locate(char out[PATH_MAX], const struct group_access *judge, const char *path)
{
	return snprintf(out, PATH_MAX, "%s/%s", judge->tree, path) < PATH_MAX;
}

/* The directories above are in the index, and are judged in their turn. */
static unsigned grants_in_tree(struct group_access *judge, const char *path,
			       const struct cs_entry *entry)
{
	char full[PATH_MAX];
	unsigned grants;

	if (!locate(full, judge, path))
		return 0;
	/* The source lacks the directories within an archive. */
	if (entry->nlink == 0)
		return grants_by_asking(judge, full, S_ISDIR(entry->mode) ? CS_GRANTS_ALL : 0);
	if ((entry->flags & CS_ENTRY_FOLLOWED) && !may_reach(judge, full))
		return 0;
	grants = grants_by_rules(judge, full, entry->mode, entry->gid);
	return judge->looks_again ? grants & grants_by_asking(judge, full, 0) : grants;
}

/* The root answers for the directories above the source too. */
static unsigned grants_of_root(struct group_access *judge)
{
	char full[PATH_MAX];
	unsigned grants;

	if (!locate(full, judge, judge->archive ?: "") || !may_reach(judge, full))
		return 0;
	grants = grants_by_asking(judge, full, 0);
	if (!judge->archive)
		return grants;
	return grants & R_OK ? CS_GRANTS_ALL : 0;
}

/* Whoever can read an archive has all its members, whatever modes it gives them. */
static unsigned grants_of_member(struct group_access *judge, const char *path,
				 const struct cs_entry *entry, const struct cs_shard *shard)
{
	if (!shard || !(cs_grants_of(&shard->file, judge->group) & R_OK))
		return 0;
	/* In the index it takes the place of a real directory with the same path. */
	if (S_ISDIR(entry->mode) && judge->tree && !judge->archive)
		return grants_in_tree(judge, path, entry);
	return CS_GRANTS_ALL;
}

static unsigned grants_of(struct group_access *judge, const char *path,
			  const struct cs_entry *entry, const struct cs_shard *shard)
{
	if (S_ISLNK(entry->mode))
		return CS_GRANTS_ALL;
	if (judge->tree && !*path)
		return grants_of_root(judge);
	if (entry->shard)
		return grants_of_member(judge, path, entry, shard);
	/* A server does not say which group a file belongs to. */
	if (!judge->tree)
		return cs_grants_of_mode(entry->mode, CS_NO_GROUP, judge->group);
	if (judge->archive && S_ISDIR(entry->mode))
		return CS_GRANTS_ALL;
	return grants_in_tree(judge, path, entry);
}

void group_access_entry(struct group_access *judge, const char *path, struct cs_entry *entry,
			const struct cs_shard *shard)
{
	cs_grants_record(entry, grants_of(judge, path, entry, shard));
}
