/*
 * Private descriptors: those that the shim keeps open for itself, on packs, locks and sockets. They
 * have high numbers, and are close-on-exec. To the program they seem closed, and if it asks for the
 * number of one with dup2, the private descriptor moves to another number.
 *
 * A descriptor moves only under the lock. cachestore/host/base/private_fd.h says how to use one
 * without the lock.
 *
 * The descriptor table points to each open struct cs_private_fd, so that must stay at its address.
 */
#ifndef SHIM_FD_PRIVATE_FD_H
#define SHIM_FD_PRIVATE_FD_H

#include "cachestore/host/base/private_fd.h"
#include "shim/fd/fd_table.h"

#define PRIVATE_FD_BUDGET_MAX 512

/* Returns how many packs may be kept open under the process's present limit on descriptors. */
unsigned private_fd_budget(void);
/* Returns a duplicate at the lowest free number, for the caller to close. -EBADF: it is closed. */
int private_fd_duplicate(const struct cs_private_fd *descriptor, bool close_on_exec);

/* Call the functions below with the lock. */

/* Makes `descriptor` a private duplicate of `fd`. It closes `fd`, even on failure. */
int private_fd_adopt(struct cs_private_fd *descriptor, int fd);
/* Closes the descriptor, unless it is closed already. */
void private_fd_close(struct cs_private_fd *descriptor);
/*
 * Frees the number `fd` for the program, if it has a private descriptor or a cached placeholder. A
 * private descriptor that finds no number to move to is closed, and its owner must cope with that.
 */
void private_fd_vacate(int fd);

#endif
