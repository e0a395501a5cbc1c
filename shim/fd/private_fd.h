/*
 * The shim's own descriptors: high-numbered and close-on-exec. To the program they seem closed, and
 * when it takes one's number with dup2, the descriptor moves.
 *
 * It moves only under the lock. cachestore/host/base/private_fd.h says how to use one without that.
 */
#ifndef SHIM_FD_PRIVATE_FD_H
#define SHIM_FD_PRIVATE_FD_H

#include "cachestore/host/base/private_fd.h"
#include "shim/fd/fd_table.h"

#define PRIVATE_FD_BUDGET_MAX 512

/* How many packs may be kept open under the present limit on descriptors. */
unsigned private_fd_budget(void);
/* Returns a duplicate at the lowest free number, for the caller to close. */
int private_fd_duplicate(const struct cs_private_fd *descriptor, bool close_on_exec);

/* The rest need the lock. */

/* Takes over `fd`, which is closed whatever the result. */
int private_fd_adopt(struct cs_private_fd *descriptor, int fd);
/* Accepts one that is closed. */
void private_fd_close(struct cs_private_fd *descriptor);
/* Frees the number `fd` if it is ours. With no number to move to, the descriptor is lost. */
void private_fd_vacate(int fd);

#endif
