/*
 * Wraps the calls that set signal handlers and masks, because the shim shares SIGBUS with the
 * program; see shim/base/sigbus.h. The actions of all other signals pass through. glibc builds
 * signal() and the like on an internal sigaction() that no wrapper sees, so each needs its own.
 */
#include "shim/base/sigbus.h"
#include "shim/libc/libc.h"

/* sigset() and sigignore() are deprecated, but programs still call them. */
#pragma GCC diagnostic ignored "-Wdeprecated-declarations"

/* The kernel's signal mask is much smaller than glibc's sigset_t. */
#define KERNEL_MASK_SIZE sizeof(uint64_t)

SHIM_EXPORT int sigaction(int number, const struct sigaction *action, struct sigaction *old)
{
	if (number != SIGBUS)
		return REAL(sigaction)(number, action, old);
	return shim_return(sigbus_set_action(action, old));
}
SHIM_ALIAS(__sigaction, sigaction);

/* Sets the program's handler for SIGBUS, and returns as signal() does. */
static sighandler_t set_sigbus_handler(sighandler_t handler, int flags)
{
	const struct sigaction action = { .sa_handler = handler, .sa_flags = flags };
	struct sigaction old = { 0 };
	int rc = -EINVAL;

	if (handler != SIG_ERR)
		rc = sigbus_set_action(&action, &old);
	if (shim_return(rc) < 0)
		return SIG_ERR;
	return old.sa_handler;
}

SHIM_EXPORT sighandler_t signal(int number, sighandler_t handler)
{
	if (number != SIGBUS)
		return REAL(signal)(number, handler);
	return set_sigbus_handler(handler, SA_RESTART);
}
SHIM_ALIAS(bsd_signal, signal);
SHIM_ALIAS(ssignal, signal);

SHIM_EXPORT sighandler_t sysv_signal(int number, sighandler_t handler)
{
	if (number != SIGBUS)
		return REAL(sysv_signal)(number, handler);
	return set_sigbus_handler(handler, (int)(SA_RESETHAND | SA_NODEFER));
}
SHIM_ALIAS(__sysv_signal, sysv_signal);

SHIM_EXPORT int sigignore(int number)
{
	if (number != SIGBUS)
		return REAL(sigignore)(number);
	return set_sigbus_handler(SIG_IGN, 0) == SIG_ERR ? -1 : 0;
}

/* As sigprocmask(), but it returns 0 or a negative errno. */
static int change_mask(int how, const sigset_t *set, sigset_t *old)
{
	/* This is read first, because `old` may be the same memory as `set`. */
	const bool blocks_sigbus = set && how != SIG_UNBLOCK && sigismember(set, SIGBUS);
	int rc;

	sigbus_restore_mask();
	/*
	 * An allocator may start its threads before the shim's constructor has run. Looking up
	 * libc's function at that point could call back into the allocator.
	 */
	if (REAL_IS_KNOWN(sigprocmask))
		rc = SHIM_RESULT(REAL(sigprocmask)(how, set, old));
	else
		rc = SYS(rt_sigprocmask, how, set, old, KERNEL_MASK_SIZE);
	if (blocks_sigbus)
		sigbus_forget_mask();
	return rc;
}

SHIM_EXPORT int sigprocmask(int how, const sigset_t *set, sigset_t *old)
{
	return shim_return(change_mask(how, set, old));
}

/*
 * This goes to libc's sigprocmask() too. Before glibc 2.32, the real pthread_sigmask() is in
 * libpthread, which may not be loaded.
 */
SHIM_EXPORT int pthread_sigmask(int how, const sigset_t *set, sigset_t *old)
{
	return -change_mask(how, set, old);
}

/* SIG_HOLD blocks the signal and leaves its handler. Any other value is set, and unblocks it. */
SHIM_EXPORT sighandler_t sigset(int number, sighandler_t handler)
{
	const struct sigaction action = { .sa_handler = handler };
	const bool blocks = handler == SIG_HOLD;
	struct sigaction old_action;
	sigset_t only_sigbus, old_mask;

	if (number != SIGBUS)
		return REAL(sigset)(number, handler);
	sigemptyset(&only_sigbus);
	sigaddset(&only_sigbus, SIGBUS);
	if (sigaction(SIGBUS, blocks ? NULL : &action, &old_action) != 0)
		return SIG_ERR;
	if (sigprocmask(blocks ? SIG_BLOCK : SIG_UNBLOCK, &only_sigbus, &old_mask) != 0)
		return SIG_ERR;
	return sigismember(&old_mask, SIGBUS) ? SIG_HOLD : old_action.sa_handler;
}
