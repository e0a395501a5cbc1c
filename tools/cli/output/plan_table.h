/* The output of `larder plan`, for people to read. */
#ifndef TOOLS_CLI_OUTPUT_PLAN_TABLE_H
#define TOOLS_CLI_OUTPUT_PLAN_TABLE_H

#include "tools/plan/plan.h"

/* Prints a plan and the flags that enforce it. `equal` is the equal split, for comparison. */
void plan_table_print(const struct plan *plan, const struct plan *equal);

#endif
