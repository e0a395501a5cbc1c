/* The steps of a fill that are only for a dataset that is shared with a group. */
#ifndef TOOLS_FILL_SHARING_H
#define TOOLS_FILL_SHARING_H

#include "tools/fill/run.h"

/*
 * Publishes a definition without a new listing. If the index has no grants for the definition's
 * group, its names are judged at the source and published again. Returns as cs_update_publish().
 */
int sharing_publish(struct fill *fill, const struct cs_definition *definition);

/* Tells the user what the group does not get, and what the index still shows it. */
int sharing_report(const struct fill *fill);

#endif
