/*
 * Lists directories. Each function returns a result or a negative errno, or SHIM_PASS if the kernel
 * is to handle the call.
 */
#ifndef SHIM_OPS_DIR_H
#define SHIM_OPS_DIR_H

#include "shim/file/file.h"

/* As getdents64. */
long dir_read(int fd, void *buffer, size_t size);

/* As the old getdents system call. */
long dir_read_old(int fd, void *buffer, size_t size);

/* As lseek on a directory. */
long dir_seek(struct file *file, int fd, off_t offset, int whence);

/*
 * Returns 0 if the shim is the one to list `fd`. If that is a stub directory that the process has
 * inherited, this first enters it in the table.
 */
int dir_adopt(int fd);

#endif
