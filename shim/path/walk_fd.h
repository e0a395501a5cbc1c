#ifndef SHIM_PATH_WALK_FD_H
#define SHIM_PATH_WALK_FD_H

#include "shim/path/lookup.h"

int walk_fd_jump(struct lookup *lookup, int fd, bool served_only);
int walk_fd_follow(struct lookup *lookup, int fd);

#endif
