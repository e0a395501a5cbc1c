/*
 * The calls that change what paths mean: mounting, and changing the root or the namespace.
 *
 * Each function acts as the system call of its name does, and returns its result or a negative
 * errno. It calls the kernel itself, so it never returns SHIM_PASS.
 */
#ifndef SHIM_OPS_NAMESPACE_H
#define SHIM_OPS_NAMESPACE_H

long namespace_mount(const char *source, const char *target, const char *type, unsigned long flags,
		     const void *data);
long namespace_move_mount(int from_dirfd, const char *from, int to_dirfd, const char *to,
			  unsigned flags);
long namespace_unmount(const char *target, int flags);
long namespace_chroot(const char *path);
long namespace_pivot_root(const char *new_root, const char *old_root);

/* As setns. */
long namespace_setns(int fd, int type);

#endif
