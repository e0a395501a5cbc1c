/* The tools' side of the reports of damage; see cachestore/host/runtime/damage.h. */
#ifndef CACHESTORE_RUNTIME_DAMAGE_REPORTS_H
#define CACHESTORE_RUNTIME_DAMAGE_REPORTS_H

#include "cachestore/host/read/index.h"
#include "cachestore/util/id_set.h"

/*
 * Adds the ids that the calling user's readers have reported to `ids`, and removes the reports.
 * Returns whether that has changed the set. The files need not be damaged, or even exist.
 */
bool cs_damage_reports_take(struct cs_id_set *ids, const struct cs_dataset *dataset);

/* These two leave the reports as they are, and take a time that does not grow with the dataset. */

/* Returns the number of the calling user's reports that no fill has taken yet. */
uint64_t cs_damage_reports_count(const struct cs_dataset *dataset);
/* Returns whether one of them is about this index. */
bool cs_damage_reports_have_index(const struct cs_dataset *dataset, const struct cs_index *index);

#endif
