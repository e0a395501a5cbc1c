/*
 * What must happen before a process starts another, becomes another program, or sends descriptors
 * over a socket. Only process_exec() can fail.
 */
#ifndef SHIM_OPS_PROCESS_H
#define SHIM_OPS_PROCESS_H

#include <sys/socket.h>

#include "shim/base/shim.h"

/* The priority of the shim's first constructor. It is the earliest that a program may use. */
#define PROCESS_START_PRIORITY 101

/*
 * Call these around a fork. The shim's lock is held in between, so that the child never inherits it
 * from another thread. Both the parent and the child call the second.
 */
void process_before_fork(void);
void process_after_fork(void);

/*
 * Call this before starting a child that shares this process's memory until it execs. Call
 * critical_vfork_end() afterwards.
 */
void process_before_vfork(void);

/*
 * As execveat, or as execve if `dirfd` is AT_FDCWD and `flags` is 0. It returns only on failure,
 * with a negative errno.
 */
long process_exec(int dirfd, const char *path, char *const argv[], char *const envp[], int flags);

/* These materialize the descriptors that messages carry. Call them before sendmsg and sendmmsg. */
void process_before_send(const struct msghdr *message);
void process_before_send_many(const struct mmsghdr *messages, unsigned count);

#endif
