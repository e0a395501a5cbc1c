/*
 * Works out a group's grants from modes and ACLs. A mode alone is not enough: the group must also
 * be able to reach the source, and the target of each link that the listing followed.
 */
#include "tools/fill/group_access.h"

#include <stdio.h>
#include <string.h>

#include "cachestore/host/base/hash.h"
#include "cachestore/write/permissions.h"
#include "tools/source/address.h"
#include "tools/source/dir/acl.h"

void group_access_init(struct group_access *access, const struct fill_source *source)
{
	const bool has_modes = source_kind_of(source->address)->has_modes;

	*access = (struct group_access){
		.group = has_modes ? cs_shared_group(&source->request->definition) : CS_NO_GROUP,
		.tree = address_is_path(source->address) ? source->source->name : NULL,
		.archive = source->archive,
	};
}

/* An ACL comes first, since the group bits of a file that has one are only the ACL's mask. */
static unsigned grants_by_acl_or_mode(const struct group_access *access, const char *path,
				      mode_t mode, gid_t owning_group)
{
	const int by_acl = acl_grants(path, owning_group, access->group);

	if (by_acl == -ENODATA)
		return cs_grants_of_mode(mode, owning_group, access->group);
	return by_acl < 0 ? 0 : by_acl;
}

static bool may_search(struct group_access *access, const char *dir)
{
	const uint64_t hash = cs_hash(dir, strlen(dir), 0);
	_Atomic uint64_t *known = &access->searchable_dirs[hash % GROUP_ACCESS_RECENT_DIRS];
	struct stat st;

	if (*known == hash)
		return true;
	if (stat(dir, &st) != 0)
		return false;
	if (!(grants_by_acl_or_mode(access, dir, st.st_mode, st.st_gid) & X_OK))
		return false;
	*known = hash;
	return true;
}

/* Returns whether the group may search every directory above what `path` leads to. */
static bool may_reach(struct group_access *access, const char *path)
{
	char real[PATH_MAX];

	if (!realpath(path, real))
		return false;
	for (char *slash = strrchr(real, '/'); slash > real; slash = strrchr(real, '/')) {
		*slash = '\0';
		if (!may_search(access, real))
			return false;
	}
	return may_search(access, "/");
}

/*
 * Examines a name at the source, for when its entry does not tell enough. Returns `if_absent` if
 * the source has no such name.
 */
static unsigned grants_by_stat(struct group_access *access, const char *path, unsigned if_absent)
{
	struct stat st;

	if (lstat(path, &st) != 0) {
		const bool is_absent = errno == ENOENT || errno == ENOTDIR;

		return is_absent ? if_absent : 0;
	}
	if (S_ISLNK(st.st_mode)) {
		if (!may_reach(access, path))
			return 0;
		if (stat(path, &st) != 0)
			return 0;
	}
	return grants_by_acl_or_mode(access, path, st.st_mode, st.st_gid);
}

static bool path_in_tree(char out[PATH_MAX], const struct group_access *access, const char *path)
{
	return snprintf(out, PATH_MAX, "%s/%s", access->tree, path) < PATH_MAX;
}

/*
 * The directories above the name are not checked here, since each has its own grants in the index.
 */
static unsigned grants_in_tree(struct group_access *access, const char *path,
			       const struct cs_entry *entry)
{
	char full[PATH_MAX];
	unsigned grants;

	if (!path_in_tree(full, access, path))
		return 0;
	/*
	 * An entry without a link count has no real mode. It may be a directory that exists only
	 * within an archive, and such a directory hides nothing.
	 */
	if (entry->nlink == 0)
		return grants_by_stat(access, full, S_ISDIR(entry->mode) ? CS_GRANTS_ALL : 0);
	if ((entry->flags & CS_ENTRY_FOLLOWED) && !may_reach(access, full))
		return 0;
	grants = grants_by_acl_or_mode(access, full, entry->mode, entry->gid);
	if (access->modes_may_be_stale)
		grants &= grants_by_stat(access, full, 0);
	return grants;
}

/* The root's grants also stand for the directories above the source, which no index has. */
static unsigned grants_of_root(struct group_access *access)
{
	const char *path = access->archive ? access->archive : "";
	char full[PATH_MAX];
	unsigned grants;

	if (!path_in_tree(full, access, path) || !may_reach(access, full))
		return 0;
	grants = grants_by_stat(access, full, 0);
	if (!access->archive)
		return grants;
	return grants & R_OK ? CS_GRANTS_ALL : 0;
}

/* Whoever can read an archive has all its members, whatever modes it gives them. */
static unsigned grants_of_member(struct group_access *access, const char *path,
				 const struct cs_entry *entry, const struct cs_shard *shard)
{
	if (!shard || !(cs_grants_of(&shard->file, access->group) & R_OK))
		return 0;
	/*
	 * A directory in a shard replaces any real one with that path, whose grants must still
	 * hold.
	 */
	if (S_ISDIR(entry->mode) && access->tree && !access->archive)
		return grants_in_tree(access, path, entry);
	return CS_GRANTS_ALL;
}

static unsigned grants_of(struct group_access *access, const char *path,
			  const struct cs_entry *entry, const struct cs_shard *shard)
{
	if (S_ISLNK(entry->mode))
		return CS_GRANTS_ALL;
	if (access->tree && !*path)
		return grants_of_root(access);
	if (entry->shard)
		return grants_of_member(access, path, entry, shard);
	/* A server does not say which group a file belongs to. */
	if (!access->tree)
		return cs_grants_of_mode(entry->mode, CS_NO_GROUP, access->group);
	if (access->archive && S_ISDIR(entry->mode))
		return CS_GRANTS_ALL;
	return grants_in_tree(access, path, entry);
}

void group_access_entry(struct group_access *access, const char *path, struct cs_entry *entry,
			const struct cs_shard *shard)
{
	cs_grants_record(entry, grants_of(access, path, entry, shard));
}
