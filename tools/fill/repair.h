/*
 * Finds the cached files that are damaged, says so, and drops them. The stages that follow then
 * fetch them like any other missing file.
 */
#ifndef TOOLS_FILL_REPAIR_H
#define TOOLS_FILL_REPAIR_H

#include "cachestore/space/space.h"
#include "tools/fill/fill.h"

enum repair_scope {
	REPAIR_REPORTED, /* the files that readers have reported */
	REPAIR_SCRUBBED, /* those, and the part of the cache whose turn it is */
	REPAIR_ALL,
};

/*
 * Call this on a space that has only just been opened. Returns a negative errno, 0 if there was no
 * sign of damage, or 1. The space must then be reclaimed, which deals with damage to the files that
 * hold or describe the bytes.
 */
int repair_space(const struct fill_request *request, enum repair_scope scope,
		 struct cs_space *space);

#endif
