/*
 * Decides who answers a call that takes a path. Every such call is a loop, because the kernel may
 * be asked first and prove to be the wrong choice:
 *
 *	struct route route = route_to("stat", dirfd, path, WALK_FOLLOW);
 *
 *	while (route_next(&route))
 *		route.result = route.served ? answer(route.served)
 *					    : FORWARD(fstatat, route.dirfd, route.path, st, 0);
 *	return route.result;
 *
 * An answer may be SHIM_PASS, to have the kernel asked after all, or SHIM_RETRY.
 * A write is never served: it is refused, or it is marked and then left to the kernel.
 */
#ifndef SHIM_PATH_ROUTE_H
#define SHIM_PATH_ROUTE_H

#include "shim/path/lookup.h"

/* Besides enum walk_flag. */
enum route_flag {
	ROUTE_NO_PASSTHROUGH = 1 << 10, /* do not ask the kernel on a guess */
	ROUTE_DIRECTORY = 1 << 11, /* it is to be a directory, so worth a look even if screened */

	ROUTE_CHANGE = WALK_CHANGE,
	ROUTE_CREATE = WALK_CREATE,
	ROUTE_EXCLUSIVE = 1 << 13, /* it will fail if the file exists */
	ROUTE_REMOVE = WALK_REMOVE,
	ROUTE_CONTENT = 1 << 14,   /* what it acts on must not be a directory */
	ROUTE_LINK = 1 << 15,	   /* it will give the file another name */
	ROUTE_DISCARD = 1 << 25,   /* it will do away with all that the file has */
	ROUTE_OVERWRITE = 1 << 26, /* it may change some of that */
	ROUTE_NO_ALIAS = 1 << 27,  /* do not look for a dataset that its path is an alias of */
};

#define ROUTE_WRITES (ROUTE_CHANGE | ROUTE_CREATE | ROUTE_REMOVE | ROUTE_LINK)
#define ROUTE_NEW_NAME (ROUTE_CREATE | ROUTE_EXCLUSIVE | WALK_NAME)

struct route {
	/* For the body of the loop. */
	struct lookup
		*served; /* LOOKUP_ENTRY, LOOKUP_ANCESTOR or LOOKUP_MAGIC; NULL for the kernel */
	int dirfd;
	const char *path;
	long result;

	/* For route.c and write_policy.c. */
	const char *call;
	int given_dirfd;
	const char *given_path;
	unsigned flags, retries;
	enum {
		ROUTE_STAGE_NEW,
		ROUTE_STAGE_GUESSED,
		ROUTE_STAGE_WALKED
	} stage;
	struct lookup *lookup;
	struct cache_lock *dirty_lock; /* see cs_dirty_set_lock() */
};

/* `call` is for the log. */
static inline struct route route_to(const char *call, int dirfd, const char *path, unsigned flags)
{
	return (struct route){
		.call = call, .given_dirfd = dirfd, .given_path = path, .flags = flags
	};
}

bool route_advance(struct route *route);

/* False when `result` is final, and all is released. */
static inline bool route_next(struct route *route)
{
	const bool passed = route->stage == ROUTE_STAGE_GUESSED && route->result >= 0;

	return !passed && route_advance(route);
}

/* The loop above, as an expression. */
#define ROUTE(route, serve, forward)                                                               \
	({                                                                                         \
		while (route_next(&(route)))                                                       \
			(route).result = (route).served ? (long)(serve) : (long)(forward);         \
		(route).result;                                                                    \
	})
/* The same, for a write. */
#define ROUTE_WRITE(route, forward) ROUTE(route, SHIM_PASS, forward)

/*
 * Whether the kernel is being asked about a mapped dataset's source. What it opens must be a
 * proxy.
 */
static inline bool route_is_in_mapped_source(const struct route *route)
{
	return route->lookup && route->lookup->in_mapped_source;
}

/* WALK_FOLLOW and WALK_EMPTY. */
unsigned route_flags_from(bool follows, bool may_be_empty);
/* The same, from the AT_ flags of a call that follows links by default. */
unsigned route_flags_from_at(int at_flags);

/* Keeps a write's marks alive for as long as the descriptor that it opened. Returns `fd`. */
long route_move_dirty_lock(struct route *route, long fd);

static inline long route_keep_dirty_lock(struct route *route, long fd)
{
	return route->dirty_lock ? route_move_dirty_lock(route, fd) : fd;
}

/*
 * The path to give the kernel for a call that cannot be served: `path`, or else an absolute one in
 * `buffer`. `flags` has WALK_FOLLOW and WALK_EMPTY.
 */
const char *route_for_kernel(char buffer[PATH_MAX], int dirfd, const char *path, unsigned flags);

#endif
