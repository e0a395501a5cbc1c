/* The fill's side of the reports of damage; see cachestore/host/runtime/damage.h. */
#ifndef CACHESTORE_RUNTIME_DAMAGE_REPORTS_H
#define CACHESTORE_RUNTIME_DAMAGE_REPORTS_H

#include "cachestore/host/read/dataset.h"
#include "cachestore/util/id_set.h"

/*
 * Adds the ids that the calling user's readers have reported to `ids`, and removes the reports.
 * Returns whether that has changed the set. The files need not be damaged, or even exist.
 */
bool cs_damage_reports_take(struct cs_id_set *ids, const struct cs_dataset *dataset);

#endif
