/*
 * Readies held files for a child process or a new program. A file is copied or fetched only when a
 * program without our tables is about to have its descriptor.
 */
#ifndef SHIM_FILE_INHERIT_H
#define SHIM_FILE_INHERIT_H

#include <stdbool.h>

/* Before fork or vfork: the child will have the same placeholders, and share the offsets. */
void inherit_by_fork(void);

/*
 * Before a program is started. `is_passed` says whether it will have a descriptor, given whether
 * that is close-on-exec; with NULL, it has all that are not.
 */
void inherit_by_program(bool (*is_passed)(int fd, bool close_on_exec, const void *arg),
			const void *arg);
/* Before this process becomes another program. */
void inherit_by_exec(void);

/* Such a child cannot use the tables, so a number that it names gets something real. */
void inherit_in_vfork_child(int fd);
/* The same for every number, before the child takes one of the shim's own for itself. */
void inherit_all_in_vfork_child(void);

#endif
