/* Opening files. */
#ifndef SHIM_OPEN_H
#define SHIM_OPEN_H

#include "shim/route.h"

/* Never SHIM_PASS, like every core function that takes a path. */
long open_at(int dirfd, const char *path, int flags, mode_t mode);

/* The two halves of that, for functions like fopen that have their own way to ask the kernel. */
struct route open_route(const char *call, int dirfd, const char *path, int flags);
int open_served(struct place *place, int flags);

/* As open_served(), but the descriptor works without the shim. */
int open_served_for_kernel(struct place *place, int flags);

/* Acts on a pending request to cancel the thread, as the call that we stand in for would. */
void open_test_cancel(void);

#endif
