/* The second half of a fill: returns the space of what is no longer listed, and fetches the rest.
 */
#ifndef TOOLS_FILL_FETCH_H
#define TOOLS_FILL_FETCH_H

#include "tools/fill/run.h"

/* False if the cache could not be written, or the source was given up on. */
bool reclaim_and_fetch(struct fill *fill);

#endif
