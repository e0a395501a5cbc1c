#include "shim/libc/tree.h"

#include "shim/base/sys.h"
#include "shim/path/walk.h"

bool tree_may_meet_dataset(const char *root, bool follows_links)
{
	struct place *place = NULL;
	bool may;

	if (!view_poll_for_cache() || !root)
		return false;
	if (follows_links)
		return true;
	may = walk_path(&place, AT_FDCWD, root, WALK_FOLLOW) != SHIM_PASS && place &&
	      (place->touched || place->detoured ||
	       view_has_below(place->view, place->path, place->length,
			      VIEW_HAS_IN_PLACE | VIEW_HAS_MAPPED));
	place_release(place);
	return may;
}
