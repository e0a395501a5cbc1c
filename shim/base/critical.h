/*
 * Critical sections, which keep the shim's rare, slow paths safe inside any program.
 *
 * Within a critical section:
 *
 *  - signals are blocked, so no handler can re-enter the shim and wait for a lock that its own
 *    thread holds;
 *  - the thread cannot be cancelled;
 *  - every wrapper passes its call through, so the shim may call libc;
 *  - errno may change, because it is restored at the end.
 *
 * SIGBUS is the one signal that is not blocked, since a fault would then kill the process. Its
 * handler defers a SIGBUS that was sent; see sigbus.h.
 *
 * Sections nest, and so does the lock. The outermost section costs two system calls, so the warm
 * path never enters one.
 */
#ifndef SHIM_BASE_CRITICAL_H
#define SHIM_BASE_CRITICAL_H

#include <signal.h>

#include "cachestore/host/base/sys.h"
#include "shim/base/shim.h"

/* This is public only so that the functions at the end of this file can be inline. */
struct critical_thread {
	unsigned depth;	     /* how many sections the thread is in */
	unsigned lock_depth; /* how many times it has taken the lock */
	int vfork_parent;    /* the process's id while this thread is in vfork, or else 0 */
};

extern _Thread_local struct critical_thread critical_thread;

/* These begin and end a critical section, without the lock. */
void critical_enter(void);
void critical_leave(void);

/*
 * These begin and end a critical section that holds the shim's one lock. Never wait for a source
 * while holding it, since that would stall the program's other threads.
 */
void critical_lock(void);
void critical_unlock(void);
/* Waits until the thread that holds the lock has released it. */
void critical_wait(void);

/* Whether this thread is in a critical section, or holds the lock across a fork. */
bool critical_blocks_signals(void);

/*
 * These hold the lock across a fork, so that the child does not inherit a change that is half made.
 * Signals are blocked, but the wrappers go on serving, because other fork handlers may use them.
 */
void critical_fork_begin(void);
void critical_fork_end(void);

/* These surround a call whose child shares our memory. Either process may call the second. */
void critical_vfork_begin(void);
void critical_vfork_end(void);

/* Whether this thread is in a critical section, so that the wrappers must pass everything on. */
static inline bool critical_is_inside(void)
{
	return critical_thread.depth > 0;
}

/*
 * A vfork child sees its parent's tables of descriptors, but has descriptors of its own. So it must
 * neither use nor change those tables. Outside a vfork, this test makes no system call.
 */
static inline bool critical_in_vfork_child(void)
{
	return critical_thread.vfork_parent && SYS(getpid) != critical_thread.vfork_parent;
}

#endif
