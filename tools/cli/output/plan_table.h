#ifndef TOOLS_CLI_OUTPUT_PLAN_TABLE_H
#define TOOLS_CLI_OUTPUT_PLAN_TABLE_H

#include "tools/plan/plan.h"

/* Prints a plan for people, with the flags that enforce it, beside an `equal` split. */
void plan_table_print(const struct plan *plan, const struct plan *equal);

#endif
