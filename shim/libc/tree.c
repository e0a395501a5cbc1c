#include "shim/libc/tree.h"

#include "cachestore/host/base/sys.h"
#include "shim/path/walk.h"

bool tree_may_meet_dataset(const char *root, bool follows_links)
{
	struct lookup *lookup = NULL;
	bool may;

	if (!catalog_poll_for_cache() || !root)
		return false;
	if (follows_links)
		return true;
	may = walk_path(&lookup, AT_FDCWD, root, WALK_FOLLOW) != SHIM_PASS && lookup &&
	      (lookup->touched || lookup->path_is_rewritten ||
	       catalog_has_below(lookup->catalog, lookup->path, lookup->length,
				 CATALOG_HAS_IN_PLACE | CATALOG_HAS_MAPPED));
	lookup_release(lookup);
	return may;
}
