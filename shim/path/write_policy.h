/* What must happen before a write goes to the kernel. */
#ifndef SHIM_PATH_WRITE_POLICY_H
#define SHIM_PATH_WRITE_POLICY_H

#include "shim/path/route.h"

/*
 * Refuses a write to a mapped dataset, as a read-only file system would. Marks one in place, and
 * sets the route's hold. Makes a mapped prefix's missing ancestors real for a write among them.
 * SHIM_PASS: nothing will be written after all, so the call can be served.
 */
int write_policy_apply(struct route *route);

#endif
