/* System calls by number. tests/system/shim/system_calls.txt says what becomes of each in the
 * kernel. */
#ifndef SHIM_LIBC_SYSCALL_H
#define SHIM_LIBC_SYSCALL_H

#define SYSCALL_ARGUMENTS 6

/* Argument `i` of the array `a`, as a number and as a pointer. */
#define N(i) (a[i])
#define P(i) ((void *)a[i])

/* Makes a call as the program's syscall() does, with libc's result. */
long syscall_make(long number, const long *a);
#define SYSCALL_AS(number, ...) syscall_make(number, (const long[SYSCALL_ARGUMENTS]){ __VA_ARGS__ })

/* The rest return a core result. */

/* Makes a call with its arguments as they are. */
long syscall_forward(long number, const long *a);
/* For a call that has no function in the core: readies its arguments, or returns SHIM_PASS. */
long syscall_adapt(long number, const long *a);
/* rt_sigaction, which may return SHIM_PASS, and rt_sigprocmask. */
long syscall_set_action(const long *a);
long syscall_change_mask(long number, const long *a);

#endif
