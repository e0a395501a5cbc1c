/*
 * Calls that change what paths mean. They act on real directories, so the kernel gets paths that it
 * knows; and afterwards the shim looks again at what is mounted. None returns SHIM_PASS.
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
long namespace_enter(int fd, int type);

#endif
