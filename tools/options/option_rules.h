/* Refuses flags that would have no effect. It is private to this folder. */
#ifndef TOOLS_OPTIONS_OPTION_RULES_H
#define TOOLS_OPTIONS_OPTION_RULES_H

#include "tools/options/options.h"

/*
 * Reports the first flag that conflicts with another, or that needs another, and returns false. A
 * variable is never refused here, because it may have been set for a different command.
 */
bool option_rules_check(const struct options *options, unsigned scope);

#endif
