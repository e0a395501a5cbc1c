/*
 * How the agent divides its descriptors, so that no part of it can take those of another. Misses
 * beyond these bounds wait their turn.
 */
#ifndef TOOLS_AGENT_DESCRIPTORS_H
#define TOOLS_AGENT_DESCRIPTORS_H

#include <stddef.h>

struct descriptors {
	size_t clients; /* connections from jobs */
	size_t fetches; /* pieces under way. Each has a file, and may have two connections. */
	size_t recent;	/* pieces in the table */
	size_t waiting; /* pieces that the writer has yet to store */
	size_t drafts;	/* large files that are being stored. Each may be open twice. */
};

/* By the process's limit on open files. */
struct descriptors descriptors_divide(void);

#endif
