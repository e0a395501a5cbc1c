/* Opening files. */
#ifndef SHIM_OPS_OPEN_H
#define SHIM_OPS_OPEN_H

#include "shim/base/real.h"
#include "shim/dataset/tagged_fd.h"
#include "shim/path/route.h"

/*
 * The two halves of open_at(), for functions like fopen that have their own way to ask the
 * kernel.
 */
struct route open_route(const char *call, int dirfd, const char *path, int flags);
int open_served(struct lookup *lookup, int flags);

/* As open_served(), but the descriptor works without the shim. */
int open_served_for_kernel(struct lookup *lookup, int flags);

/* Acts on a pending request to cancel the thread, as the call that we stand in for would. */
void open_test_cancel(void);

/*
 * Never SHIM_PASS, like every core function that takes a path. It is inline because the processor
 * mispredicts each return that follows a system call.
 */
__attribute__((always_inline)) static inline long open_at(int dirfd, const char *path, int flags,
							  mode_t mode)
{
	struct route route = open_route("open", dirfd, path, flags);

	open_test_cancel();
	return ROUTE(route, open_served(route.served, flags),
		     route_keep_dirty_lock(&route, FORWARD(openat, route.dirfd, route.path,
							   route_is_in_mapped_source(&route)
								   ? tagged_fd_flags(flags)
								   : flags,
							   mode)));
}

#endif
