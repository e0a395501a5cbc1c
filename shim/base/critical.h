/* How the shim keeps its rare, slow paths safe, and knows when to stand aside. */
#ifndef SHIM_BASE_CRITICAL_H
#define SHIM_BASE_CRITICAL_H

#include <signal.h>

#include "cachestore/host/base/sys.h"
#include "shim/base/shim.h"

/* Its bit in the kernel's mask. */
#define SIGBUS_BIT (UINT64_C(1) << (SIGBUS - 1))

struct critical_thread {
	unsigned depth, locks;
	int vfork_parent; /* the process's id, while this thread is in vfork */
};

extern _Thread_local struct critical_thread critical_thread;

/*
 * Between these, signals are blocked, cancellation is off, errno is preserved and every hook passes
 * through, so code that calls libc may run. They nest. SIGBUS is left as
 * it is, since a fault would kill; its handler holds back one that was sent.
 */
void critical_enter(void);
void critical_leave(void);

/* The same, and the shim's one lock. Never wait for a source while holding it. */
void critical_lock(void);
void critical_unlock(void);
/* Waits until whoever has the lock is done. */
void critical_wait(void);

/* True within any of these, and across a fork. */
bool critical_blocks_signals(void);

/* Holds the lock across a fork, with the hooks still working for other fork handlers. */
void critical_fork_begin(void);
void critical_fork_end(void);

/* Brackets a call whose child shares our memory. The end may be called by either process. */
void critical_vfork_begin(void);
void critical_vfork_end(void);

static inline bool critical_is_inside(void)
{
	return critical_thread.depth > 0;
}

/* Such a child sees our tables but has its own descriptors, so must neither use nor edit them. */
static inline bool critical_in_vfork_child(void)
{
	return critical_thread.vfork_parent && SYS(getpid) != critical_thread.vfork_parent;
}

#endif
