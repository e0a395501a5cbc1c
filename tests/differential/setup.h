/* What this run works on, and what it may do there. Set in main.c. */
#ifndef DIFFERENTIAL_SETUP_H
#define DIFFERENTIAL_SETUP_H

#include <stdbool.h>
#include <sys/stat.h>

struct setup {
	const char *world; /* holds the dataset and its neighbours; calls stay below it */
	const char *sink;  /* a scratch file elsewhere, made after everything in the world */
	bool mapped;	   /* the dataset's device and inode numbers are made up */
	bool immutable;	   /* in place, but with no locks at the source */
	bool writes;	   /* try to write; if mapped, the oracle is mounted read-only */
	bool emulated;	   /* by qemu-user, whose own faults are to be left out */
	bool in_child;
	struct timespec start; /* a time stamp from this on was made by the run */
};

extern struct setup setup;

/* If so, the two runs have a copy each of the tree; otherwise they see the very same files. */
static inline bool tree_changes(void)
{
	return setup.writes && !setup.mapped;
}

#endif
