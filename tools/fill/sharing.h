/* The steps of a fill that matter only if the dataset is shared with a group (--share). */
#ifndef TOOLS_FILL_SHARING_H
#define TOOLS_FILL_SHARING_H

#include "tools/fill/fill_source.h"

/*
 * Publishes a definition without a new listing. If the index has no grants for the definition's
 * group, this finds the grants of each name at the source, and publishes the index again with them.
 * Returns as cs_update_publish().
 */
int sharing_publish(struct cs_update *update, const struct fill_source *source,
		    const struct cs_definition *definition);

/*
 * Tells the user which files the group does not get, and whether the index still shows it names
 * that the source would not. `address` is the source's, for the messages.
 */
int sharing_report(const struct cs_dataset *dataset, const struct cs_index *index,
		   const char *address);

#endif
