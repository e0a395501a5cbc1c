/*
 * Walks a path through an index, one name at a time. The part that has been walked is kept
 * canonical, so ".." only has to drop its last name, and the index can look it up as it stands.
 */
#include "cachestore/read/resolve.h"

#include "cachestore/host/read/links.h"

struct walk {
	struct cs_resolver *resolver;
	char resolved[PATH_MAX]; /* the part that has been walked, or "" for the root */
	bool is_inside;		 /* `resolved` is in the dataset, so the resolver has its entry */
	const char *rest;	 /* the part that is still to be walked */
	char spliced[2 * PATH_MAX]; /* the storage for `rest`, once a link has been followed */
};

/* Sets the resolver's entry from a path in the dataset that has no link, "." or ".." on the way. */
static int look_up(struct cs_resolver *resolver, const char *path)
{
	const char *below = path + strlen(resolver->prefix);

	if (*below != '\0')
		return cs_index_locate(resolver->index, below + 1, &resolver->entry,
				       &resolver->position);
	resolver->entry = resolver->index->root;
	resolver->position = 0;
	return 0;
}

/* Brings `is_inside` and the resolver's entry up to date, after `resolved` has changed. */
static int update_entry(struct walk *walk)
{
	walk->is_inside = cs_path_within(walk->resolved, walk->resolver->prefix);
	return walk->is_inside ? look_up(walk->resolver, walk->resolved) : 0;
}

static int go_up(struct walk *walk)
{
	char *slash = strrchr(walk->resolved, '/');

	if (slash)
		*slash = '\0';
	return update_entry(walk);
}

/* Puts the target of the link that `resolved` names in front of `rest`. */
static int follow_link(struct walk *walk)
{
	struct cs_resolver *resolver = walk->resolver;
	const struct cs_entry *link = &resolver->entry;
	int rc = cs_link_count_one(&resolver->links, link->target_length);

	if (rc == 0)
		rc = cs_link_splice(&walk->rest, walk->spliced, sizeof(walk->spliced), link->target,
				    link->target_length);
	if (rc < 0)
		return rc;
	/* An absolute target starts from the root, and any other from the link's directory. */
	if (*walk->rest == '/')
		*walk->resolved = '\0';
	return go_up(walk);
}

static int go_down(struct walk *walk, const char *name, size_t length)
{
	char *end = strchr(walk->resolved, '\0');
	int rc;

	if (end - walk->resolved + length + sizeof("/") > sizeof(walk->resolved))
		return -ENAMETOOLONG;
	*end++ = '/';
	memcpy(end, name, length);
	end[length] = '\0';
	rc = update_entry(walk);
	if (rc == 0 && walk->is_inside && S_ISLNK(walk->resolver->entry.mode))
		return follow_link(walk);
	return rc;
}

/* Checks that names may be looked up in the resolver's entry. */
static int check_search(const struct cs_resolver *resolver)
{
	if (!S_ISDIR(resolver->entry.mode))
		return -ENOTDIR;
	if (resolver->group == CS_NO_GROUP)
		return 0;
	return (cs_grants_of(&resolver->entry, resolver->group) & X_OK) ? 0 : -EACCES;
}

/* Walks the name at the start of `rest`. */
static int walk_name(struct walk *walk)
{
	const char *name = walk->rest;
	const size_t length = strcspn(name, "/");

	walk->rest += length;
	if (walk->is_inside) {
		const int rc = check_search(walk->resolver);

		if (rc < 0)
			return rc;
	}
	if (length == 1 && name[0] == '.')
		return 0;
	if (length == 2 && name[0] == '.' && name[1] == '.')
		return go_up(walk);
	return go_down(walk, name, length);
}

/*
 * Tries to resolve the whole path with one look-up, which works for most paths because they have no
 * link in them. That look-up skips the directories on the way, so it cannot check a group's rights.
 */
static bool resolve_directly(struct cs_resolver *resolver, const char *path)
{
	if (resolver->group != CS_NO_GROUP || !cs_path_within(path, resolver->prefix))
		return false;
	if (look_up(resolver, path) != 0)
		return false;
	return !S_ISLNK(resolver->entry.mode);
}

static int walk_path(struct cs_resolver *resolver, char path[PATH_MAX])
{
	struct walk walk = { .resolver = resolver, .rest = path };

	for (;;) {
		int rc;

		walk.rest += strspn(walk.rest, "/");
		if (*walk.rest == '\0')
			break;
		rc = walk_name(&walk);
		if (rc < 0)
			return rc;
	}
	if (walk.is_inside)
		return 0;
	stpcpy(path, *walk.resolved ? walk.resolved : "/");
	return -EXDEV;
}

int cs_resolve(struct cs_resolver *resolver, char path[PATH_MAX])
{
	if (resolve_directly(resolver, path))
		return 0;
	return walk_path(resolver, path);
}
