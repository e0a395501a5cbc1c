/* The state of a walk through a shard. Only the files of this folder use it. */
#ifndef TOOLS_ARCHIVE_LEVEL_H
#define TOOLS_ARCHIVE_LEVEL_H

#include <archive_entry.h>
#include <locale.h>

#include "tools/archive/extract.h"
#include "tools/archive/input.h"
#include "tools/archive/names.h"

#define LEVEL_DEPTH_MAX 3
/* A member's path may be too long for a dataset, and must then still be seen to be so. */
#define LEVEL_PATH_MAX (2 * PATH_MAX)
#define TAR_BLOCK 512

/* What all the levels of one walk have in common. */
struct walk {
	struct extract *extract;
	uint64_t member_number; /* of the current member, from 1, counting those at every depth */
	locale_t utf8;		/* (locale_t)0 if the system has no such locale */

	/* These stop an archive that expands without bound. */
	uint64_t list_allowance;		  /* bytes of members that may still be listed */
	uint64_t read_allowance[LEVEL_DEPTH_MAX]; /* for the inputs at each depth */
};

/* One archive that is being walked: the shard itself, or an archive inside it. */
struct level {
	struct walk *walk;
	unsigned depth;	 /* 1 for the shard */
	const char *dir; /* the dataset's directory for its members */
	struct input input;
	struct names names; /* of the members that have been listed */

	struct archive_entry *member; /* the current one; NULL before the first */
	char path[LEVEL_PATH_MAX];    /* its path in the dataset */
};

/* Gives the reason why the shard cannot be unpacked, and returns -EBADMSG. */
int level_fail(const struct level *level, const char *why);
/* Does the same, with the reason that the level's input gives. */
int level_fail_in_input(const struct level *level);
/* Tells the sink, if there is one, that the current member is left out. Returns 0. */
int level_skip(const struct level *level, const char *reason);

/* Turns a name in the archive into a path in the dataset. */
void level_make_path(const struct level *level, char out[LEVEL_PATH_MAX], const char *name);
/* Returns the current member's locator, as extract.h describes it. It is never 0. */
uint64_t level_locator(const struct level *level);

#endif
