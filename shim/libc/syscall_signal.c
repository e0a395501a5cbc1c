/* The system calls behind shim/libc/signal.c. */
#include <string.h>

#include "shim/base/sigbus.h"
#include "shim/libc/syscall.h"

/* The kernel's struct sigaction. */
struct kernel_action {
	sighandler_t handler;
	unsigned long flags;
#if !defined(__riscv) && !defined(__loongarch__)
	void (*restorer)(void);
#endif
	uint64_t mask;
};

static struct sigaction from_kernel(const struct kernel_action *given)
{
	struct sigaction action = { .sa_handler = given->handler, .sa_flags = (int)given->flags };

	memcpy(&action.sa_mask, &given->mask, sizeof(given->mask));
	return action;
}

static struct kernel_action to_kernel(const struct sigaction *given)
{
	struct kernel_action action = { given->sa_handler, (unsigned)given->sa_flags };

	memcpy(&action.mask, &given->sa_mask, sizeof(action.mask));
	return action;
}

long syscall_set_action(const long *a)
{
	struct kernel_action *out = P(2);
	struct sigaction wanted, old;
	int rc;

	if ((int)N(0) != SIGBUS || N(3) != sizeof(out->mask))
		return SHIM_PASS;
	if (P(1))
		wanted = from_kernel(P(1));
	rc = sigbus_set_action(P(1) ? &wanted : NULL, &old);
	if (rc == 0 && out)
		*out = to_kernel(&old);
	return rc;
}

long syscall_change_mask(long number, const long *a)
{
	long rc;

	sigbus_restore_mask();
	rc = syscall_forward(number, a);
	if (P(1))
		sigbus_forget_mask();
	return rc;
}
