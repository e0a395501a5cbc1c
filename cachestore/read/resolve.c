/*
 * Walks a path through an index, one name at a time. The part that has been walked is kept
 * canonical, so ".." just drops its last name, and the index can find any part of it by its text.
 */
#include "cachestore/read/resolve.h"

#include "cachestore/host/read/links.h"

struct walk {
	struct cs_resolver *resolver;
	char done[PATH_MAX]; /* the part that has been walked; "" for the root */
	bool is_inside;	     /* that is in the dataset, so the resolver's entry describes it */
	const char *rest;
	char spliced[2 * PATH_MAX]; /* holds `rest` once a link has been followed */
};

/* Finds the entry for a path in the dataset that has no link, "." or ".." on the way. */
static int locate(struct cs_resolver *resolver, const char *path)
{
	const char *below = path + strlen(resolver->prefix);

	if (*below != '\0')
		return cs_index_locate(resolver->index, below + 1, &resolver->entry,
				       &resolver->position);
	resolver->entry = resolver->index->root;
	resolver->position = 0;
	return 0;
}

/* Call whenever `done` has changed. */
static int arrive(struct walk *walk)
{
	walk->is_inside = cs_path_within(walk->done, walk->resolver->prefix);
	return walk->is_inside ? locate(walk->resolver, walk->done) : 0;
}

static int go_up(struct walk *walk)
{
	char *slash = strrchr(walk->done, '/');

	if (slash)
		*slash = '\0';
	return arrive(walk);
}

static int follow_link(struct walk *walk)
{
	struct cs_resolver *resolver = walk->resolver;
	const struct cs_entry *link = &resolver->entry;
	int rc = cs_link_count(&resolver->links, link->target_length);

	if (rc == 0)
		rc = cs_link_splice(&walk->rest, walk->spliced, sizeof(walk->spliced), link->target,
				    link->target_length);
	if (rc < 0)
		return rc;
	if (*walk->rest == '/')
		*walk->done = '\0';
	return go_up(walk);
}

static int go_down(struct walk *walk, const char *name, size_t length)
{
	char *end = strchr(walk->done, '\0');
	int rc;

	if (end - walk->done + length + sizeof("/") > sizeof(walk->done))
		return -ENAMETOOLONG;
	*end++ = '/';
	memcpy(end, name, length);
	end[length] = '\0';
	rc = arrive(walk);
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
	return cs_grants_of(&resolver->entry, resolver->group) & X_OK ? 0 : -EACCES;
}

/* Takes the name at the start of `rest`. */
static int step(struct walk *walk)
{
	const char *name = walk->rest;
	const size_t length = strcspn(name, "/");
	const int rc = walk->is_inside ? check_search(walk->resolver) : 0;

	walk->rest += length;
	if (rc < 0)
		return rc;
	if (length == 1 && name[0] == '.')
		return 0;
	if (length == 2 && name[0] == '.' && name[1] == '.')
		return go_up(walk);
	return go_down(walk, name, length);
}

/* Most paths have no link in them, and then one look-up does, unless grants are to be checked. */
static bool resolve_at_once(struct cs_resolver *resolver, const char *path)
{
	return resolver->group == CS_NO_GROUP && cs_path_within(path, resolver->prefix) &&
	       locate(resolver, path) == 0 && !S_ISLNK(resolver->entry.mode);
}

static int walk_path(struct cs_resolver *resolver, char path[PATH_MAX])
{
	struct walk walk = { .resolver = resolver, .rest = path };

	for (;;) {
		int rc;

		walk.rest += strspn(walk.rest, "/");
		if (*walk.rest == '\0')
			break;
		rc = step(&walk);
		if (rc < 0)
			return rc;
	}
	if (walk.is_inside)
		return 0;
	stpcpy(path, *walk.done ? walk.done : "/");
	return -EXDEV;
}

int cs_resolve(struct cs_resolver *resolver, char path[PATH_MAX])
{
	return resolve_at_once(resolver, path) ? 0 : walk_path(resolver, path);
}
