/* Decides what must happen before a write goes to the kernel. */
#ifndef SHIM_PATH_WRITE_POLICY_H
#define SHIM_PATH_WRITE_POLICY_H

#include "shim/path/route.h"

/* The call turns out to write nothing, so the shim can serve it. */
#define WRITE_POLICY_SERVE 1

/*
 * Applies the policy to a write whose path has been walked. Returns 0 if the kernel may make the
 * write, a negative errno if it is refused, or WRITE_POLICY_SERVE. It may set the route's
 * `dirty_lock`.
 */
int write_policy_apply(struct route *route);

#endif
