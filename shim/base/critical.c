#include "shim/base/critical.h"

#include <linux/futex.h>
#include <pthread.h>

#include "cachestore/host/base/mapping.h"
#include "shim/base/sigbus.h"

enum {
	UNLOCKED,
	LOCKED,
	CONTENDED
};

_Thread_local struct critical_thread critical_thread;

static _Thread_local struct {
	unsigned depth;
	uint64_t signals;
	int cancel_state;
} blocked;

static _Thread_local int saved_errno;

/* A bare futex, since a sanitizer that wraps pthread's calls may call us from its start-up. */
static atomic_int lock;

static void block_signals(void)
{
	const uint64_t others = ~SIGBUS_BIT;
	uint64_t old = 0;

	/* The count changes only while no handler can run. */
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

	if (--blocked.depth > 0)
		return;
	pthread_setcancelstate(blocked.cancel_state, NULL);
	SYS(rt_sigprocmask, SIG_SETMASK, &old, NULL, sizeof(old));
}

static void acquire_lock(void)
{
	int unlocked = UNLOCKED;

	if (critical_thread.locks++ > 0 || atomic_compare_exchange_strong(&lock, &unlocked, LOCKED))
		return;
	while (atomic_exchange(&lock, CONTENDED) != UNLOCKED)
		SYS(futex, &lock, FUTEX_WAIT_PRIVATE, CONTENDED);
}

static void release_lock(void)
{
	if (--critical_thread.locks == 0 && atomic_exchange(&lock, UNLOCKED) == CONTENDED)
		SYS(futex, &lock, FUTEX_WAKE_PRIVATE, 1);
}

void critical_enter(void)
{
	block_signals();
	if (critical_thread.depth++ == 0)
		saved_errno = errno;
}

void critical_leave(void)
{
	if (--critical_thread.depth == 0) {
		errno = saved_errno;
		/* If it was unmapped, its address may become the program's. */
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
