/*
 * The kernel's table of mounts, as the calling thread sees it. Reading it touches no file system
 * but /proc, so it cannot hang on a server that is down. Nothing here calls malloc.
 */
#ifndef CACHESTORE_HOST_BASE_MOUNTINFO_H
#define CACHESTORE_HOST_BASE_MOUNTINFO_H

#include <stdint.h>

#include "cachestore/host/base/lines.h"

/* The strings last only for the visit. */
struct cs_mountinfo {
	uint64_t id, parent_id;
	uint64_t dev;
	const char *root;  /* the directory of the file system that it shows */
	const char *point; /* where it shows that */
	const char *type, *source;
	const char *options; /* of the file system, with commas between */
};

/* Calls `visit` for each mount, until it returns other than 0. */
int cs_mountinfo_each(char buffer[CS_LINE_MAX],
		      int (*visit)(const struct cs_mountinfo *mount, void *arg), void *arg);

#endif
