/*
 * The conventions that all of the shim follows.
 *
 * shim/libc/ defines the functions that the shim exports. Each is a thin wrapper over a function of
 * the core, which is the rest of the shim. A core function leaves errno alone, and returns a "core
 * result": its value, a negative errno, or SHIM_PASS.
 *
 * The core runs inside someone else's program, and may be called at awkward moments:
 *
 *  - under an allocator's lock, so it never calls malloc (see slab.h);
 *  - in a signal handler, so its common paths take no lock, its rare paths take a single lock with
 *    signals blocked (see critical.h), and it keeps large buffers off the stack;
 *  - before any constructor has run, so it initialises itself at the first call;
 *  - in a vfork child, which shares the parent's memory but has its own descriptors and signals.
 *
 * Wherever a comment in the shim says "the lock", it means that single lock.
 *
 * A plain read or write of an _Atomic variable is a sequentially consistent atomic operation. The
 * code that runs without the lock depends on the order of those, so do not rearrange them.
 */
#ifndef SHIM_BASE_SHIM_H
#define SHIM_BASE_SHIM_H

#include <errno.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* These results are below every negative errno. */
enum {
	SHIM_PASS = -5000,  /* the call is not about a dataset, so libc must handle it */
	SHIM_RETRY = -5001, /* the cache changed during the call, so look the path up again */
};

/*
 * SHIM_X86_64 is defined if the shim uses its assembly for x86-64. Define SHIM_PORTABLE to build it
 * as for other processors.
 */
#if defined(__x86_64__) && !defined(SHIM_PORTABLE) && !defined(__clang_analyzer__)
#define SHIM_X86_64
#endif

#define SHIM_EXPORT __attribute__((visibility("default")))

/* Exports `name` as another name of `target`, whatever libc's headers say of its type. */
#define SHIM_ALIAS(name, target)                                                                   \
	__asm__(".globl " #name "\n.type " #name ", %function\n.set " #name ", " #target)

/* Turns a core result into libc's form, in which an error is -1 with errno set. */
static inline long shim_return(long rc)
{
	if (rc >= 0)
		return rc;
	errno = (int)-rc;
	return -1;
}

/* As shim_return(), for a function that returns a pointer, and NULL on failure. */
static inline void *shim_return_pointer(long rc)
{
	return shim_return(rc) < 0 ? NULL : (void *)rc;
}

/*
 * Returns the result of `core` in libc's form. If it is SHIM_PASS, evaluates
 * `otherwise` instead.
 */
#define SHIM_OR(core, otherwise)                                                                   \
	({                                                                                         \
		long core_rc_ = (core);                                                            \
		core_rc_ == SHIM_PASS ? (long)(otherwise) : shim_return(core_rc_);                 \
	})

/*
 * Makes a libc call that fails with -1, and gives a core result. A failure leaves
 * errno as it was.
 */
#define SHIM_RESULT(call)                                                                          \
	({                                                                                         \
		int saved_errno_ = errno;                                                          \
		long libc_rc_ = (long)(call);                                                      \
		if (libc_rc_ == -1) {                                                              \
			libc_rc_ = -errno;                                                         \
			errno = saved_errno_;                                                      \
		}                                                                                  \
		libc_rc_;                                                                          \
	})

/* As SHIM_RESULT(), for a libc call that fails with NULL. */
#define SHIM_POINTER_RESULT(call) SHIM_RESULT(shim_null_to_minus_one((long)(call)))

static inline long shim_null_to_minus_one(long pointer)
{
	return pointer != 0 ? pointer : -1;
}

#endif
