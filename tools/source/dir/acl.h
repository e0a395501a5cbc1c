/* Reads what a file's POSIX ACL lets a group do. */
#ifndef TOOLS_SOURCE_DIR_ACL_H
#define TOOLS_SOURCE_DIR_ACL_H

#include <sys/types.h>

/*
 * Returns those of R_OK, W_OK and X_OK that every user in `group` is sure to have, or a negative
 * errno. `owning_group` is the file's own group. A symbolic link is followed.
 * -ENODATA: the file has no POSIX ACL, so its mode decides.
 */
int acl_grants(const char *path, gid_t owning_group, gid_t group);

#endif
