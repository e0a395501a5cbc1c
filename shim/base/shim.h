/*
 * Conventions of the shim.
 *
 * shim/libc/ holds the exported names, each a thin wrapper over one core function. A core function
 * returns its result, a negative errno, or SHIM_PASS for "not ours", and leaves errno alone.
 *
 * The core runs inside someone else's program: before constructors, under an allocator's lock, in
 * signal handlers and in vfork children. So it never calls malloc, its common paths take no lock,
 * and its rare ones take a single lock with signals blocked (see critical.h).
 */
#ifndef SHIM_BASE_SHIM_H
#define SHIM_BASE_SHIM_H

#include <errno.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Below every errno. */
enum {
	SHIM_PASS = -5000,
	SHIM_RETRY = -5001, /* the cache changed midway: look the path up again */
};

/* Whether the shim uses its assembly for x86-64. SHIM_PORTABLE builds it as for other processors.
 */
#if defined(__x86_64__) && !defined(SHIM_PORTABLE) && !defined(__clang_analyzer__)
#define SHIM_X86_64
#endif

#define SHIM_EXPORT __attribute__((visibility("default")))

/* Exports `name` as another name of `target`, whatever libc's headers say of its type. */
#define SHIM_ALIAS(name, target)                                                                   \
	__asm__(".globl " #name "\n.type " #name ", %function\n.set " #name ", " #target)

/* The one place that turns a core result into libc's. */
static inline long shim_return(long rc)
{
	if (rc >= 0)
		return rc;
	errno = (int)-rc;
	return -1;
}

static inline void *shim_return_pointer(long rc)
{
	return shim_return(rc) < 0 ? NULL : (void *)rc;
}

/* A core result as libc's, or else the value of `otherwise`. */
#define SHIM_OR(core, otherwise)                                                                   \
	({                                                                                         \
		long core_rc_ = (core);                                                            \
		core_rc_ == SHIM_PASS ? (long)(otherwise) : shim_return(core_rc_);                 \
	})

/* Evaluates a libc call that fails with -1 as a core result. */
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

/* The same for one that fails with NULL. */
#define SHIM_POINTER_RESULT(call) SHIM_RESULT((long)(call) ?: -1)

#endif
