/*
 * Shares SIGBUS between the shim and the program.
 *
 * The shim maps files of the cache. If their disk fails, touching a mapping raises SIGBUS, and the
 * program must survive that. So the kernel always has the shim's handler, which absorbs a fault in
 * the shim's mappings and delivers every other SIGBUS to the program. The action that the program
 * sets is only recorded here, and is what the program reads back.
 *
 * A fault kills the process if the thread blocks SIGBUS. So the shim unblocks it in each thread
 * that may touch a mapping. If a SIGBUS is sent to a thread in which the program has blocked it,
 * the handler blocks it again and leaves it pending.
 */
#ifndef SHIM_BASE_SIGBUS_H
#define SHIM_BASE_SIGBUS_H

#include <signal.h>

#include "shim/base/shim.h"

/* The bit of SIGBUS in the kernel's signal mask. */
#define SIGBUS_BIT (UINT64_C(1) << (SIGBUS - 1))

/* What the shim knows about SIGBUS in a thread's signal mask. */
enum sigbus_mask {
	SIGBUS_UNKNOWN,		  /* the kernel has the program's mask, which may block it */
	SIGBUS_UNBLOCKED,	  /* the program does not block it */
	SIGBUS_UNBLOCKED_BY_SHIM, /* the program blocks it, but the kernel does not */
};

extern _Thread_local enum sigbus_mask sigbus_mask;

/*
 * Call this before the first sigbus_arm(). The handler offers each fault to `absorb`, which returns
 * true if the address was in one of the shim's mappings and the instruction can run again.
 */
void sigbus_init(bool (*absorb)(const void *address));

/* The slow path of sigbus_arm(). */
void sigbus_arm_slowly(void) __attribute__((cold));

/*
 * Installs the handler and unblocks SIGBUS in this thread. Call it before touching a mapping. After
 * the first call, it makes no system call until the thread next blocks SIGBUS.
 */
static inline void sigbus_arm(void)
{
	if (sigbus_mask == SIGBUS_UNKNOWN)
		sigbus_arm_slowly();
}

/* Handles the program's sigaction(SIGBUS), and returns a core result. */
int sigbus_set_action(const struct sigaction *wanted, struct sigaction *old);

/*
 * Gives the kernel the program's own mask back. Call it before the program reads
 * or changes that.
 */
void sigbus_restore_mask(void);

/* Makes the next sigbus_arm() look at the mask. Call it after a change that may block SIGBUS. */
static inline void sigbus_forget_mask(void)
{
	sigbus_restore_mask();
	sigbus_mask = SIGBUS_UNKNOWN;
}

/*
 * A vfork child has its own mask and handlers in the kernel, but shares the parent's variables.
 * These keep what the child sets from changing the parent's records.
 */
void sigbus_before_vfork(void);
void sigbus_after_vfork(void);

/*
 * A new program inherits a signal that is blocked or ignored, but only from the kernel. The first
 * of these gives the kernel the program's settings, and returns whether SIGBUS is ignored. The
 * second takes that result, and installs the shim's handler again.
 */
bool sigbus_before_exec(void);
void sigbus_after_exec(bool was_ignored);

/* Makes a call that runs a new program, between those two functions, and gives its result. */
#define SIGBUS_INHERITED(call)                                                                     \
	({                                                                                         \
		const bool was_ignored_ = sigbus_before_exec();                                    \
		__auto_type result_ = (call);                                                      \
		sigbus_after_exec(was_ignored_);                                                   \
		result_;                                                                           \
	})

#endif
