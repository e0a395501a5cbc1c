/* Reads what a file's POSIX ACL lets a group do. */
#ifndef TOOLS_SOURCE_DIR_ACL_H
#define TOOLS_SOURCE_DIR_ACL_H

#include <sys/types.h>

/*
 * Returns the bits of R_OK, W_OK and X_OK that every member of `group` has, or an error. It follows
 * a link. -ENODATA: the file has no such ACL, so its mode decides.
 */
int acl_grants(const char *path, gid_t owning_group, gid_t group);

#endif
