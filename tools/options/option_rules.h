/* The flags that would do nothing without another, or beside one. Private to options.c. */
#ifndef TOOLS_OPTIONS_OPTION_RULES_H
#define TOOLS_OPTIONS_OPTION_RULES_H

#include "tools/options/options.h"

/* Reports the first such flag. A variable is set for many commands, so it may well do nothing. */
bool option_rules_check(const struct options *options, unsigned scope);

#endif
