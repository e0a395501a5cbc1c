/* The steps of a run. Each makes a call, or a few that belong together, with random arguments. */
#ifndef DIFFERENTIAL_STEPS_H
#define DIFFERENTIAL_STEPS_H

#include <fcntl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "tests/differential/choose.h"
#include "tests/differential/describe.h"
#include "tests/differential/setup.h"

/* A table of steps ends with one of weight 0. */
struct step {
	long weight;
	void (*take)(void);
	bool parent_only;
};

/*
 * Two limits in docs/compatibility.md, which a child's steps would run into. A lock that a child is
 * first to take on an inherited descriptor ends with the child. And an open file does not follow a
 * write by another process that then takes its name away.
 */
#define PARENT_ONLY true

extern const struct step path_steps[], stat_steps[], descriptor_steps[], read_steps[],
	directory_steps[], walk_steps[], stream_steps[], write_steps[];

/* Takes one step of the table, by weight. */
void step_take(const struct step *steps);

/* Leaves a new descriptor open for later steps, if they can name it. Accepts -1. */
void step_keep(int fd);
/* A directory's offsets are its own affair, so steps must not look at them. */
bool step_is_directory(int fd);
/* LENGTH_MAX bytes to write. */
const char *step_payload(void);

#endif
