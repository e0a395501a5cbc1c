/* The output of `larder plan --json`. */
#ifndef TOOLS_CLI_OUTPUT_PLAN_JSON_H
#define TOOLS_CLI_OUTPUT_PLAN_JSON_H

#include "tools/plan/plan.h"

/* Returns false after reporting an error. */
bool plan_json_print(const struct plan *plan);

#endif
