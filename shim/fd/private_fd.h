/*
 * The shim's own descriptors: high-numbered and close-on-exec. To the program they seem closed, and
 * when it takes one's number with dup2, the descriptor moves.
 *
 * So `fd` may change at any time unless the lock is held. Without it, use private_fd_fd(), and
 * afterwards discard the result unless private_fd_fd() is still the same.
 */
#ifndef SHIM_FD_PRIVATE_FD_H
#define SHIM_FD_PRIVATE_FD_H

#include "shim/fd/fd_table.h"

#define PRIVATE_FD_BUDGET_MAX 512

/* Closed when zeroed: no descriptor of ours is ever number 0. */
struct private_fd {
	atomic_int fd;
};

/* -1 if it is closed. */
static inline int private_fd_fd(const struct private_fd *own)
{
	return own->fd ?: -1;
}

/* How many packs may be kept open under the present limit on descriptors. */
unsigned private_fd_budget(void);
/* Returns a duplicate at the lowest free number, for the caller to close. */
int private_fd_duplicate(const struct private_fd *own, bool close_on_exec);

/* The rest need the lock. */

/* Takes over `fd`, which is closed whatever the result. */
int private_fd_adopt(struct private_fd *own, int fd);
/* Accepts one that is closed. */
void private_fd_close(struct private_fd *own);
/* Frees the number `fd` if it is ours. With no number to move to, the descriptor is lost. */
void private_fd_vacate(int fd);

#endif
