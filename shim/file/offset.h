/* An open file's offset. These calls may overlap, and return a negative errno on failure. */
#ifndef SHIM_FILE_OFFSET_H
#define SHIM_FILE_OFFSET_H

#include "shim/file/file.h"

/* As lseek on a virtual file. Returns SHIM_PASS if `file` is NULL or the kernel has its offset. */
long offset_seek(struct file *file, off_t offset, int whence);
/*
 * As lseek on a file whose blocks are checked. That has the listed size and shows no holes, so that
 * a program reads every byte. Returns SHIM_PASS for a seek that depends on neither.
 */
long offset_seek_large(const struct file *file, int fd, off_t offset, int whence);

/* Returns the offset of `file`, which is open as `fd`, whether the shim or the kernel has it. */
long offset_tell(struct file *file, int fd);
/* Advances that offset by `length` bytes. */
void offset_skip(struct file *file, int fd, long length);

#endif
