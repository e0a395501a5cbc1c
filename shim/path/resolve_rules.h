/*
 * openat2's rules of resolution, for a walk that has any of WALK_RULES. Each check returns 0, or
 * the error that the kernel would give. A mapped dataset counts as a mount of its own.
 *
 * Under WALK_BENEATH and WALK_IN_ROOT, the place's anchor is the directory that it must stay in.
 */
#ifndef SHIM_PATH_RESOLVE_RULES_H
#define SHIM_PATH_RESOLVE_RULES_H

#include "shim/path/lookup.h"

/* The walk has just stepped down to the place's path. */
int resolve_rules_check_descent(struct lookup *lookup);
/* It is about to step up from there. */
int resolve_rules_check_ascent(struct lookup *lookup);
/* It is about to follow a symbolic link. */
int resolve_rules_check_link(const struct lookup *lookup, bool is_absolute);

#endif
