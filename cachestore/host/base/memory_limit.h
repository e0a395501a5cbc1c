/*
 * Finds how much memory a process has for the page cache. That is bounded by the host, and by the
 * process's memory cgroup and each ancestor of that, in version 1 or 2. Nothing here calls malloc,
 * and `buffer` is always scratch space.
 */
#ifndef CACHESTORE_HOST_BASE_MEMORY_LIMIT_H
#define CACHESTORE_HOST_BASE_MEMORY_LIMIT_H

#include <stddef.h>
#include <stdint.h>

#include "cachestore/host/base/lines.h"
#include "cachestore/host/base/path.h"

/* Where a process's memory cgroup is. If it has none that it can see, `dir` is "". */
struct cs_cgroup {
	int version;
	char dir[CS_PATH_MAX];
	size_t mount_length; /* of the part of `dir` that is the highest ancestor in sight */
};

/* Sizes are in bytes. */
struct cs_memory {
	uint64_t limit;	 /* the lowest of the limits */
	uint64_t id;	 /* stands for the cgroup that has that limit, and is 0 for the host */
	uint64_t room;	 /* what the page cache can have, after all that cannot be evicted */
	uint64_t mapped; /* how much of that is taken by files that programs have mapped */
};

/* `proc` is "/proc", except in a test. */
void cs_cgroup_find(struct cs_cgroup *out, const char *proc, char buffer[CS_LINE_MAX]);
/* Reads the present figures. It fails if the host's cannot be read. */
int cs_memory_measure(struct cs_memory *out, const char *proc, const struct cs_cgroup *cgroup,
		      char buffer[CS_LINE_MAX]);

#endif
