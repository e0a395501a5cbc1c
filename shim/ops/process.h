/* What must happen before a process makes another, or hands descriptors to one. */
#ifndef SHIM_OPS_PROCESS_H
#define SHIM_OPS_PROCESS_H

#include <sys/socket.h>

#include "shim/base/shim.h"

/* The second runs in both processes. */
void process_before_fork(void);
void process_after_fork(void);

/* For a child that shares our memory until it execs. End it with critical_vfork_end(). */
void process_before_vfork(void);

/* As execveat, and as execve where `dirfd` is AT_FDCWD and there are no flags. */
long process_exec(int dirfd, const char *path, char *const argv[], char *const envp[], int flags);

/* Readies the descriptors that a message carries. */
void process_before_send(const struct msghdr *message);
void process_before_send_many(const struct mmsghdr *messages, unsigned count);

#endif
