/*
 * Critical sections and the shim's one lock. Signals are always blocked before the lock is taken,
 * and unblocked after it is released.
 */
#include "shim/base/critical.h"

#include <linux/futex.h>
#include <pthread.h>

#include "cachestore/host/base/mapping.h"
#include "shim/base/sigbus.h"

enum lock_state {
	UNLOCKED,
	LOCKED,
	CONTENDED, /* it is locked, and another thread may be asleep on it */
};

_Thread_local struct critical_thread critical_thread;

/* What block_signals() has saved, for restore_signals() to put back. */
static _Thread_local struct {
	unsigned depth;
	uint64_t signals;
	int cancel_state;
} blocked;

static _Thread_local int saved_errno;

/*
 * The lock is a bare futex. A sanitizer wraps pthread's mutexes, and may call the shim during its
 * own start-up.
 */
static atomic_int lock;

/* Blocks all signals but SIGBUS, and turns cancellation off. */
static void block_signals(void)
{
	const uint64_t others = ~SIGBUS_BIT;
	uint64_t old = 0;

	/* The depth rises only once signals are blocked, so no handler sees it too early. */
	if (blocked.depth == 0) {
		SYS(rt_sigprocmask, SIG_BLOCK, &others, &old, sizeof(others));
		blocked.signals = old;
		pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &blocked.cancel_state);
	}
	blocked.depth++;
}

static void restore_signals(void)
{
	const uint64_t old = blocked.signals;

	blocked.depth--;
	if (blocked.depth > 0)
		return;
	pthread_setcancelstate(blocked.cancel_state, NULL);
	SYS(rt_sigprocmask, SIG_SETMASK, &old, NULL, sizeof(old));
}

static void acquire_lock(void)
{
	int unlocked = UNLOCKED;

	critical_thread.lock_depth++;
	if (critical_thread.lock_depth > 1)
		return;
	if (atomic_compare_exchange_strong(&lock, &unlocked, LOCKED))
		return;
	while (atomic_exchange(&lock, CONTENDED) != UNLOCKED)
		SYS(futex, &lock, FUTEX_WAIT_PRIVATE, CONTENDED);
}

static void release_lock(void)
{
	critical_thread.lock_depth--;
	if (critical_thread.lock_depth > 0)
		return;
	if (atomic_exchange(&lock, UNLOCKED) == CONTENDED)
		SYS(futex, &lock, FUTEX_WAKE_PRIVATE, 1);
}

void critical_enter(void)
{
	block_signals();
	critical_thread.depth++;
	if (critical_thread.depth == 1)
		saved_errno = errno;
}

void critical_leave(void)
{
	critical_thread.depth--;
	if (critical_thread.depth == 0) {
		errno = saved_errno;
		/*
		 * If the latest mapping has been unmapped, the program may get its address. A fault
		 * there must not then be taken for ours.
		 */
		cs_mapping_latest = (struct cs_mapping){ 0 };
	}
	restore_signals();
}

void critical_lock(void)
{
	critical_enter();
	acquire_lock();
}

void critical_unlock(void)
{
	release_lock();
	critical_leave();
}

void critical_wait(void)
{
	critical_lock();
	critical_unlock();
}

bool critical_blocks_signals(void)
{
	return blocked.depth > 0;
}

void critical_fork_begin(void)
{
	block_signals();
	acquire_lock();
}

void critical_fork_end(void)
{
	release_lock();
	restore_signals();
}

void critical_vfork_begin(void)
{
	/* If a vfork child calls vfork itself, the first parent's state stays saved. */
	if (critical_thread.vfork_parent)
		return;
	sigbus_before_vfork();
	critical_thread.vfork_parent = SYS(getpid);
}

void critical_vfork_end(void)
{
	if (critical_in_vfork_child())
		return;
	critical_thread.vfork_parent = 0;
	sigbus_after_vfork();
}
