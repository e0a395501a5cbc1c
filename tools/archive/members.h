/*
 * Lists the members of an archive, for a walk that has a sink. Only extract.c uses this. Both
 * functions return 0, or an error that ends the walk.
 */
#ifndef TOOLS_ARCHIVE_MEMBERS_H
#define TOOLS_ARCHIVE_MEMBERS_H

#include "tools/archive/level.h"

/* Lists the directory that holds the level's members, so that an empty archive has one too. */
int members_list_directory(struct level *level);
/* Lists the level's current member, or tells the sink why it is left out. */
int members_list_current(struct level *level);

#endif
