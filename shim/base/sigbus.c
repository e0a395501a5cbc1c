#include "shim/base/sigbus.h"

#include <ucontext.h>

#include "shim/base/critical.h"
#include "shim/base/real.h"

/* A memory error in a page that nothing has touched yet. An old glibc lacks the name. */
#ifndef BUS_MCEERR_AO
#define BUS_MCEERR_AO 5
#endif

_Thread_local enum sigbus_mask sigbus_mask;

static bool (*_Atomic absorb_fault)(const void *address);
static atomic_bool installed;
static struct sigaction process_action; /* guarded by the lock */

static _Thread_local struct {
	enum sigbus_mask parents_mask;
	bool has_action;
	struct sigaction action;
} vfork_child;

/* Call with the lock. */
static struct sigaction *programs_action(void)
{
	if (!critical_in_vfork_child())
		return &process_action;
	if (!vfork_child.has_action)
		vfork_child.action = process_action;
	vfork_child.has_action = true;
	return &vfork_child.action;
}

static bool has_handler(const struct sigaction *action)
{
	return action->sa_handler != SIG_DFL && action->sa_handler != SIG_IGN;
}

static void set_kernel_disposition(sighandler_t disposition)
{
	REAL(sigaction)(SIGBUS, &(struct sigaction){ .sa_handler = disposition }, NULL);
}

/* Whether an instruction raised it. Any other was sent, and can wait. */
static bool is_fault(const siginfo_t *info)
{
	return info->si_code > 0 && info->si_code != BUS_MCEERR_AO;
}

static void send_again(const siginfo_t *info)
{
	const long process = SYS(getpid), thread = SYS(gettid);
	long rc;

	/* The kernel lets a thread pass on the first sender's details only under its own id. */
	if (is_fault(info) || info->si_code == SI_TKILL)
		rc = SYS(rt_tgsigqueueinfo, process, thread, SIGBUS, info);
	else
		rc = SYS(rt_sigqueueinfo, thread, SIGBUS, info);
	if (rc < 0)
		SYS(kill, process, SIGBUS);
}

/* Leaves a sent signal pending: the handler returns to a mask that blocks it. */
static void defer(const siginfo_t *info, ucontext_t *context)
{
	SYS(rt_sigprocmask, SIG_BLOCK, &(uint64_t){ SIGBUS_BIT }, NULL, sizeof(uint64_t));
	sigaddset(&context->uc_sigmask, SIGBUS);
	/* A guard ends by putting its own mask back. */
	if (!critical_blocks_signals())
		sigbus_mask = SIGBUS_UNKNOWN;
	send_again(info);
}

static struct sigaction consume_action(void)
{
	struct sigaction action;

	critical_lock();
	action = *programs_action();
	if (has_handler(&action) && (action.sa_flags & SA_RESETHAND))
		programs_action()->sa_handler = SIG_DFL;
	critical_unlock();
	return action;
}

/* A fault cannot be ignored. Process 1 gets no other signal that it does not handle. */
static bool is_fatal(const struct sigaction *action, const siginfo_t *info)
{
	return is_fault(info) || (action->sa_handler == SIG_DFL && SYS(getpid) != 1);
}

static void deliver_to_program(siginfo_t *info, void *context)
{
	const struct sigaction action = consume_action();

	if (has_handler(&action)) {
		/* As the kernel does: a handler without SA_SIGINFO ignores the other arguments. */
		action.sa_sigaction(SIGBUS, info, context);
	} else if (is_fatal(&action, info)) {
		set_kernel_disposition(SIG_DFL);
		send_again(info);
	}
}

static void handle_sigbus(int number, siginfo_t *info, void *context)
{
	(void)number;
	if (is_fault(info) && absorb_fault(info->si_addr))
		return;
	if (!is_fault(info) &&
	    (critical_blocks_signals() || sigbus_mask == SIGBUS_UNBLOCKED_BY_SHIM))
		defer(info, context);
	else
		deliver_to_program(info, context);
}

/* With the program's mask and flags, the kernel prepares all that the program's handler expects. */
static int install_for(const struct sigaction *action, struct sigaction *old)
{
	struct sigaction ours = { .sa_flags = SA_RESTART };

	if (has_handler(action))
		ours = *action;
	ours.sa_sigaction = handle_sigbus;
	ours.sa_flags = (int)((ours.sa_flags | SA_SIGINFO) & ~SA_RESETHAND);
	return SHIM_RESULT(REAL(sigaction)(SIGBUS, &ours, old));
}

static void install(void)
{
	critical_lock();
	if (!installed && install_for(&(struct sigaction){ 0 }, &process_action) == 0 &&
	    has_handler(&process_action))
		install_for(&process_action, NULL);
	installed = true;
	critical_unlock();
}

void sigbus_init(bool (*absorb)(const void *address))
{
	absorb_fault = absorb;
}

void sigbus_arm_slowly(void)
{
	uint64_t mask = 0;

	/* Before the constructor, a look-up of libc's sigaction could re-enter an allocator. */
	if (!REAL_IS_KNOWN(sigaction) || critical_blocks_signals())
		return;
	if (!installed && !critical_in_vfork_child())
		install();
	if (!installed)
		return;
	SYS(rt_sigprocmask, SIG_BLOCK, NULL, &mask, sizeof(mask));
	sigbus_mask = mask & SIGBUS_BIT ? SIGBUS_UNBLOCKED_BY_SHIM : SIGBUS_UNBLOCKED;
	if (mask & SIGBUS_BIT)
		SYS(rt_sigprocmask, SIG_UNBLOCK, &(uint64_t){ SIGBUS_BIT }, NULL, sizeof(mask));
}

static int exchange_action(const struct sigaction *wanted, struct sigaction *old)
{
	int rc;

	if (!installed)
		return SHIM_RESULT(REAL(sigaction)(SIGBUS, wanted, old));
	*old = *programs_action();
	if (!wanted)
		return 0;
	/* A program that asked the kernel itself may put our handler back. */
	if (wanted->sa_sigaction == handle_sigbus)
		wanted = old;
	rc = install_for(wanted, NULL);
	if (rc == 0)
		*programs_action() = *wanted;
	return rc;
}

/* The program's memory is touched outside the lock, since it may fault. */
int sigbus_set_action(const struct sigaction *wanted, struct sigaction *old)
{
	struct sigaction copy, before = { 0 };
	int rc;

	if (wanted)
		copy = *wanted;
	critical_lock();
	rc = exchange_action(wanted ? &copy : NULL, &before);
	critical_unlock();
	if (rc == 0 && old)
		*old = before;
	return rc;
}

void sigbus_restore_mask(void)
{
	if (sigbus_mask != SIGBUS_UNBLOCKED_BY_SHIM || critical_blocks_signals())
		return;
	SYS(rt_sigprocmask, SIG_BLOCK, &(uint64_t){ SIGBUS_BIT }, NULL, sizeof(uint64_t));
	sigbus_mask = SIGBUS_UNKNOWN;
}

void sigbus_before_vfork(void)
{
	vfork_child.parents_mask = sigbus_mask;
	vfork_child.has_action = false;
}

void sigbus_after_vfork(void)
{
	sigbus_mask = vfork_child.parents_mask;
}

bool sigbus_before_exec(void)
{
	bool is_ignored;

	sigbus_restore_mask();
	if (!installed)
		return false;
	critical_lock();
	is_ignored = programs_action()->sa_handler == SIG_IGN;
	if (is_ignored)
		set_kernel_disposition(SIG_IGN);
	critical_unlock();
	return is_ignored;
}

void sigbus_after_exec(bool was_ignored)
{
	if (!was_ignored)
		return;
	critical_lock();
	install_for(programs_action(), NULL);
	critical_unlock();
}
