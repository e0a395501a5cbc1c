/* Decides whether a walk of a tree needs the shim's walkers, or can be left to glibc's. */
#include "shim/libc/tree.h"

#include "cachestore/host/base/sys.h"
#include "shim/path/walk.h"

/* Whether a path has led through a dataset, or to a directory that has one somewhere below it. */
static bool involves_dataset(const struct lookup *lookup)
{
	if (lookup->met_dataset_or_proc || lookup->path_is_rewritten)
		return true;
	return catalog_has_below(lookup->catalog, lookup->path, lookup->length,
				 CATALOG_HAS_IN_PLACE | CATALOG_HAS_MAPPED);
}

bool tree_may_meet_dataset(const char *root, bool follows_links)
{
	struct lookup *lookup = NULL;
	bool may_meet = false;

	if (!catalog_poll_for_cache() || !root)
		return false;
	/* Any link on the way could lead into a dataset. */
	if (follows_links)
		return true;
	if (walk_path(&lookup, AT_FDCWD, root, WALK_FOLLOW) != SHIM_PASS && lookup)
		may_meet = involves_dataset(lookup);
	lookup_release(lookup);
	return may_meet;
}
