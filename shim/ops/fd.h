/* Closing, duplicating and controlling descriptors. Each returns SHIM_PASS if none is ours. */
#ifndef SHIM_OPS_FD_H
#define SHIM_OPS_FD_H

#include "shim/base/shim.h"

struct file;

long fd_duplicate_file(struct file *file, int fd, int command, long lowest);
long fd_close(int fd);
/* Never SHIM_PASS. */
long fd_close_range(unsigned first, unsigned last, int flags);
/* As dup3, but with `from` equal to `to` as dup2 if `like_dup2`. */
long fd_duplicate_to(int from, int to, int flags, bool like_dup2);
long fd_control(int fd, int command, long arg);
long fd_ioctl(int fd, unsigned long request, void *arg);

/* Moves a descriptor that the shim needs for a moment off the low numbers, if it can. */
int fd_move_up(int fd);

/* For a call that a held file answers with a fixed `result`, as fsync does with 0. */
long fd_fixed_result(int fd, long result);

#endif
