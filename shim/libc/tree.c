#include "shim/libc/tree.h"

#include "cachestore/host/base/sys.h"
#include "shim/path/walk.h"

bool tree_may_meet_dataset(const char *root, bool follows_links)
{
	struct lookup *lookup = NULL;
	bool may;

	if (!view_poll_for_cache() || !root)
		return false;
	if (follows_links)
		return true;
	may = walk_path(&lookup, AT_FDCWD, root, WALK_FOLLOW) != SHIM_PASS && lookup &&
	      (lookup->touched || lookup->detoured ||
	       view_has_below(lookup->view, lookup->path, lookup->length,
			      VIEW_HAS_IN_PLACE | VIEW_HAS_MAPPED));
	lookup_release(lookup);
	return may;
}
