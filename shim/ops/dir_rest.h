/* Finishes a listing at a source in place, after the index has failed in the middle of it. */
#ifndef SHIM_OPS_DIR_REST_H
#define SHIM_OPS_DIR_REST_H

#include "shim/file/file.h"

/*
 * As getdents64 on `fd`, which must be on the source's directory. It leaves out the names that the
 * index has given already. -EIO: the index cannot tell which those are.
 */
long dir_rest_read(struct file *file, int fd, char *buffer, size_t size);

#endif
