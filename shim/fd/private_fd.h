/*
 * The shim's own descriptors: high-numbered and close-on-exec. To the program they seem closed, and
 * when it takes one's number with dup2, the descriptor moves.
 *
 * So `fd` may change at any time unless the lock is held. Without it, use own_fd(), and afterwards
 * discard the result unless own_fd() is still the same.
 */
#ifndef SHIM_FD_PRIVATE_FD_H
#define SHIM_FD_PRIVATE_FD_H

#include "shim/fd/fd_table.h"

#define OWN_BUDGET_MAX 512

/* Closed when zeroed: no descriptor of ours is ever number 0. */
struct own {
	atomic_int fd;
};

/* -1 if it is closed. */
static inline int own_fd(const struct own *own)
{
	return own->fd ?: -1;
}

/* How many packs may be kept open under the present limit on descriptors. */
unsigned own_budget(void);
/* Returns a duplicate at the lowest free number, for the caller to close. */
int own_duplicate(const struct own *own, bool close_on_exec);

/* The rest need the lock. */

/* Takes over `fd`, which is closed whatever the result. */
int own_adopt(struct own *own, int fd);
/* Accepts one that is closed. */
void own_close(struct own *own);
/* Frees the number `fd` if it is ours. With no number to move to, the descriptor is lost. */
void own_vacate(int fd);

#endif
