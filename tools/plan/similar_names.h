/* Catches a dataset that a table of jobs spells in two ways, and that a plan would cache twice. */
#ifndef TOOLS_PLAN_SIMILAR_NAMES_H
#define TOOLS_PLAN_SIMILAR_NAMES_H

#include "tools/plan/workload.h"

/* Warns of each dataset that has the same size as an earlier one, and nearly the same name. */
void similar_names_warn(const struct workload *workload);

#endif
