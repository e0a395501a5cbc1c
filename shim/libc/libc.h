/*
 * What the wrappers in this folder share. Each wrapper has the name of a libc function, and so
 * takes its place in the host program. shim/base/shim.h has the conventions that they follow.
 *
 * glibc has further names for many functions, and a program may be linked against any of them:
 *  - A name with "64" is the same function on a 64-bit machine, so it is a SHIM_ALIAS().
 *  - A name that ends in "_chk" or "_2" is called by programs built with _FORTIFY_SOURCE.
 *  - Other names that start with "__" are old or internal ones that glibc still exports.
 */
#ifndef SHIM_LIBC_LIBC_H
#define SHIM_LIBC_LIBC_H

#include <stdarg.h>

#include "shim/base/real.h"

/*
 * The variadic argument that follows the parameter `last`. If the caller passed none, the value is
 * arbitrary, as it is in libc's own function.
 */
#define VARIADIC(last, type)                                                                       \
	({                                                                                         \
		va_list args_;                                                                     \
		type value_;                                                                       \
		va_start(args_, last);                                                             \
		value_ = va_arg(args_, type);                                                      \
		va_end(args_);                                                                     \
		value_;                                                                            \
	})

extern _Noreturn void __chk_fail(void);

/* Aborts as glibc's fortified functions do, if a call would overrun its buffer. */
static inline void libc_check_size(size_t wanted, size_t available)
{
	if (wanted > available)
		__chk_fail();
}

/*
 * These export `function` as one version of `name`, for which glibc has an old and a current one.
 * The versions are those of x86-64. On other processors, the current function serves all callers.
 */
#ifdef SHIM_X86_64
#define LIBC_OLD(name, version, function)                                                          \
	__asm__(".symver " #function ", " #name "@" version ", remove")
#define LIBC_CURRENT(name, version, function)                                                      \
	__asm__(".symver " #function ", " #name "@@" version ", remove")
#else
#define LIBC_OLD(name, version, function) __asm__(".hidden " #function)
#define LIBC_CURRENT(name, version, function)                                                      \
	SHIM_ALIAS(name, function);                                                                \
	__asm__(".hidden " #function)
#endif

#endif
