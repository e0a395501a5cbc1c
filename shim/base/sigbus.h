/*
 * Shares SIGBUS with the program. The kernel has the shim's handler, which passes on all but the
 * faults in the shim's own mappings. What the program sets is kept here, and is what
 * it reads back.
 *
 * A fault kills a thread that blocks the signal. So the shim unblocks it in each thread that may
 * touch a mapping, and holds back a SIGBUS that is sent to such a thread.
 */
#ifndef SHIM_BASE_SIGBUS_H
#define SHIM_BASE_SIGBUS_H

#include <signal.h>

#include "shim/base/shim.h"

enum sigbus_mask {
	SIGBUS_UNKNOWN,		  /* the kernel has the program's mask, which may block it */
	SIGBUS_UNBLOCKED,	  /* the program does not block it */
	SIGBUS_UNBLOCKED_BY_SHIM, /* the program blocks it, but the kernel does not */
};

extern _Thread_local enum sigbus_mask sigbus_mask;

/*
 * Call before the first sigbus_arm(). The handler offers each fault to `absorb`, which returns true
 * if the address was in one of the shim's mappings and the instruction can run again.
 */
void sigbus_init(bool (*absorb)(const void *address));

void sigbus_arm_slowly(void) __attribute__((cold));

/* Call before touching a mapping. It makes no system call until the thread next blocks SIGBUS. */
static inline void sigbus_arm(void)
{
	if (sigbus_mask == SIGBUS_UNKNOWN)
		sigbus_arm_slowly();
}

/* As sigaction(SIGBUS). */
int sigbus_set_action(const struct sigaction *wanted, struct sigaction *old);

/* Call before the program reads or changes its mask. */
void sigbus_restore_mask(void);

/* Call after a change that may have blocked it. */
static inline void sigbus_forget_mask(void)
{
	sigbus_restore_mask();
	sigbus_mask = SIGBUS_UNKNOWN;
}

/* A vfork child has a mask and handlers of its own, but the parent's variables. */
void sigbus_before_vfork(void);
void sigbus_after_vfork(void);

/* A new program inherits a signal that is blocked or ignored, but not from the shim's records. */
bool sigbus_before_exec(void);
void sigbus_after_exec(bool was_ignored);

/* Evaluates a call that runs a new program. */
#define SIGBUS_INHERITED(call)                                                                     \
	({                                                                                         \
		const bool was_ignored_ = sigbus_before_exec();                                    \
		__auto_type result_ = (call);                                                      \
		sigbus_after_exec(was_ignored_);                                                   \
		result_;                                                                           \
	})

#endif
