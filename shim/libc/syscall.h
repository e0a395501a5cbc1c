/*
 * System calls that a program makes by number. tests/system/shim/system_calls.txt lists each of the
 * kernel's calls, with what the shim does about it.
 */
#ifndef SHIM_LIBC_SYSCALL_H
#define SHIM_LIBC_SYSCALL_H

#define SYSCALL_ARGUMENTS 6

/* Argument `i` of the call, as a number and as a pointer. The array must be called `args`. */
#define N(i) (args[i])
#define P(i) ((void *)args[i])

/* Makes a call as the program's syscall() does. On failure it returns -1, and sets errno. */
long syscall_make(long number, const long *args);
/* The same, for the wrapper of a libc function that is just one system call. */
#define SYSCALL_AS(number, ...) syscall_make(number, (const long[SYSCALL_ARGUMENTS]){ __VA_ARGS__ })

/* The rest return the call's result or a negative errno, and leave errno alone. */

/* Passes a call on, with its arguments as they are. */
long syscall_forward(long number, const long *args);
/*
 * Handles a call that has no function in the core. It either makes the call, or prepares the call's
 * descriptors and returns SHIM_PASS.
 */
long syscall_adapt(long number, const long *args);
/* Handles rt_sigaction. It returns SHIM_PASS for any signal but SIGBUS. */
long syscall_set_action(const long *args);
/* Handles rt_sigprocmask. */
long syscall_change_mask(long number, const long *args);

#endif
