/*
 * Enforces openat2's RESOLVE_ rules during a walk. Each check returns 0, or the negative errno that
 * the kernel would give. For a lookup that has none of WALK_RULES, it returns 0 at once.
 *
 * Under WALK_BENEATH and WALK_IN_ROOT, the lookup's `anchor` is the directory that it must stay in.
 */
#ifndef SHIM_PATH_RESOLVE_RULES_H
#define SHIM_PATH_RESOLVE_RULES_H

#include "shim/path/lookup.h"

/* Call this when the walk has just appended a name to the lookup's path. */
int resolve_rules_check_descent(struct lookup *lookup);

/* Call this before the walk takes a "..". */
int resolve_rules_check_ascent(struct lookup *lookup);

/* Call this before the walk follows a symbolic link. */
int resolve_rules_check_link(const struct lookup *lookup, bool is_absolute);

#endif
