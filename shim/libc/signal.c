/* Handlers and masks, for the sake of SIGBUS. libc's own functions call each other unseen. */
#include "shim/base/sigbus.h"
#include "shim/libc/libc.h"

#pragma GCC diagnostic ignored "-Wdeprecated-declarations"

SHIM_EXPORT int sigaction(int number, const struct sigaction *action, struct sigaction *old)
{
	if (number != SIGBUS)
		return REAL(sigaction)(number, action, old);
	return shim_return(sigbus_set_action(action, old));
}
SHIM_ALIAS(__sigaction, sigaction);

static sighandler_t set_handler(sighandler_t handler, int flags)
{
	const struct sigaction action = { .sa_handler = handler, .sa_flags = flags };
	struct sigaction old = { 0 };
	const int rc = handler == SIG_ERR ? -EINVAL : sigbus_set_action(&action, &old);

	return shim_return(rc) < 0 ? SIG_ERR : old.sa_handler;
}

SHIM_EXPORT sighandler_t signal(int number, sighandler_t handler)
{
	return number == SIGBUS ? set_handler(handler, SA_RESTART) : REAL(signal)(number, handler);
}
SHIM_ALIAS(bsd_signal, signal);
SHIM_ALIAS(ssignal, signal);

SHIM_EXPORT sighandler_t sysv_signal(int number, sighandler_t handler)
{
	if (number != SIGBUS)
		return REAL(sysv_signal)(number, handler);
	return set_handler(handler, (int)(SA_RESETHAND | SA_NODEFER));
}
SHIM_ALIAS(__sysv_signal, sysv_signal);

SHIM_EXPORT int sigignore(int number)
{
	if (number != SIGBUS)
		return REAL(sigignore)(number);
	return set_handler(SIG_IGN, 0) == SIG_ERR ? -1 : 0;
}

static int change_mask(int how, const sigset_t *set, sigset_t *old)
{
	const bool blocks = set && how != SIG_UNBLOCK && sigismember(set, SIGBUS);
	int rc;

	sigbus_restore_mask();
	/* An allocator may start its threads before the constructor has run. */
	if (REAL_IS_KNOWN(sigprocmask))
		rc = SHIM_RESULT(REAL(sigprocmask)(how, set, old));
	else
		rc = SYS(rt_sigprocmask, how, set, old, sizeof(uint64_t));
	if (blocks)
		sigbus_forget_mask();
	return rc;
}

SHIM_EXPORT int sigprocmask(int how, const sigset_t *set, sigset_t *old)
{
	return shim_return(change_mask(how, set, old));
}

/* Before glibc 2.32 its own is in libpthread, which may not be loaded. */
SHIM_EXPORT int pthread_sigmask(int how, const sigset_t *set, sigset_t *old)
{
	return -change_mask(how, set, old);
}

SHIM_EXPORT sighandler_t sigset(int number, sighandler_t handler)
{
	const struct sigaction action = { .sa_handler = handler };
	const bool holds = handler == SIG_HOLD;
	struct sigaction old;
	sigset_t just_it, mask;

	if (number != SIGBUS)
		return REAL(sigset)(number, handler);
	sigemptyset(&just_it);
	sigaddset(&just_it, SIGBUS);
	if (sigaction(SIGBUS, holds ? NULL : &action, &old) != 0 ||
	    sigprocmask(holds ? SIG_BLOCK : SIG_UNBLOCK, &just_it, &mask) != 0)
		return SIG_ERR;
	return sigismember(&mask, SIGBUS) ? SIG_HOLD : old.sa_handler;
}
