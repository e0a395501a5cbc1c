/* What the wrappers share. */
#ifndef SHIM_LIBC_LIBC_H
#define SHIM_LIBC_LIBC_H

#include <stdarg.h>

#include "shim/base/real.h"

/* The next variadic argument after `last`, whether or not the caller passed one. */
#define VARIADIC(last, type)                                                                       \
	({                                                                                         \
		va_list args_;                                                                     \
		type value_;                                                                       \
		va_start(args_, last);                                                             \
		value_ = va_arg(args_, type);                                                      \
		va_end(args_);                                                                     \
		value_;                                                                            \
	})

/* Aborts as glibc's fortified functions do, if a call would overrun its buffer. */
static inline void libc_check_size(size_t wanted, size_t available)
{
	extern _Noreturn void __chk_fail(void);

	if (wanted > available)
		__chk_fail();
}

/*
 * Exports `function` as one version of `name`, where glibc has an old and a current one.
 * Elsewhere the current function serves all callers.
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
