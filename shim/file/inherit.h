/*
 * Prepares virtual descriptors for a child process or a new program. None of these functions
 * reports a failure: a descriptor that cannot be prepared keeps its placeholder, on which the new
 * program gets an error.
 */
#ifndef SHIM_FILE_INHERIT_H
#define SHIM_FILE_INHERIT_H

#include <stdbool.h>

/* Call this before fork or vfork, so that the child shares each file's offset with its parent. */
void inherit_by_fork(void);

/*
 * Call this before starting a program, to materialize the descriptors that it will inherit.
 * `is_passed` says whether it will inherit `fd`, and is given `arg`. If `is_passed` is NULL, the
 * program inherits every descriptor that is not close-on-exec.
 */
void inherit_by_program(bool (*is_passed)(int fd, bool close_on_exec, const void *arg),
			const void *arg);

/* Call this before exec, in any process. It also keeps the program's file locks through exec. */
void inherit_by_exec(void);

/*
 * Gives a vfork child a real file under `fd`, if that is virtual in the parent. The child cannot
 * use the descriptor table, so this is done for each descriptor that it names.
 */
void inherit_in_vfork_child(int fd);

/*
 * Does the same for every descriptor. Call this before the child overwrites one of the shim's
 * private descriptors, which materializing may need.
 */
void inherit_all_in_vfork_child(void);

#endif
