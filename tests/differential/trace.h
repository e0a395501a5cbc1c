/*
 * The trace: a line for each argument, call and result. The oracle's run writes it to stdout. The
 * shim's run follows it, and at the first line that differs says so on stderr and exits with 1.
 *
 * Fork: a child carries on in the same trace, while its parent waits.
 */
#ifndef DIFFERENTIAL_TRACE_H
#define DIFFERENTIAL_TRACE_H

#include <errno.h>

#include "tests/differential/random.h"

#define TEXT_MAX 8192 /* bytes in the oracle's answer, with the NUL */

/* Records if `expected` is NULL, and otherwise follows that file. Keeps no descriptor. */
void trace_start(const char *expected, uint64_t seed);
/* How many calls have been traced. */
long trace_calls(void);

__attribute__((format(printf, 1, 2))) void trace(const char *format, ...);
/* Traces a digest of the bytes, unless `length` is that of a failed call. */
void trace_bytes(const void *bytes, long length);

/*
 * Traces a choice that depends on the state of the files. Only the oracle runs `choose`: the shim's
 * run reads the answer, so its choices neither rely on the shim nor disturb it.
 */
void trace_choice(const char *name, char answer[TEXT_MAX],
		  void (*choose)(char answer[TEXT_MAX], const void *arg), const void *arg);

/* Traces a variable that is about to be an argument. */
#define SHOW(variable) trace("%s = %ld", #variable, (long)(variable))
#define SHOW_FLAGS(variable) trace("%s = %#lo", #variable, (long)(variable))

/* Makes a call, traces its text, result and errno, and returns its result. */
#define CALL(call) TRACED(#call, call)
#define TRACED(text, call) (trace_call(text), trace_result((long)(call)))

/* Makes one of several equivalent calls: ONE_OF(WAY(stat(...)), WAY(stat64(...))). */
#define ONE_OF(...)                                                                                \
	({                                                                                         \
		long result_ = 0, turn_ = 0;                                                       \
		turn_ = random_below(sizeof((long[]){ __VA_ARGS__ }) / sizeof(long));              \
		__VA_ARGS__;                                                                       \
		result_;                                                                           \
	})
#define WAY(call) (turn_-- ? 0 : (result_ = TRACED(#call, call)))

/* What errno holds as a call starts. A system call that succeeds must leave it so. */
#define ERRNO_UNTOUCHED EDOM

/* Wrap a library function in one of these, since it may change errno when it succeeds. */
long library(long result);
long non_null(const void *result);

void trace_call(const char *text);
long trace_result(long result);

#endif
