/* Listing directories. Each returns SHIM_PASS where the kernel can do it. */
#ifndef SHIM_OPS_DIR_H
#define SHIM_OPS_DIR_H

#include "shim/file/file.h"

/* As getdents64. */
long dir_read(int fd, void *buffer, size_t size);
/* As the old getdents. */
long dir_read_old(int fd, void *buffer, size_t size);
long dir_seek(struct file *file, off_t offset, int whence);

/* 0 if only the shim can list `fd`. It takes on a stand-in that the process has inherited. */
int dir_adopt(int fd);

#endif
