/*
 * The calls in which the kernel copies a file's bytes to another descriptor: sendfile,
 * copy_file_range and splice.
 *
 * Each function returns the number of bytes copied, or a negative errno. It calls the kernel
 * itself, so it never returns SHIM_PASS.
 */
#ifndef SHIM_OPS_SENDFILE_H
#define SHIM_OPS_SENDFILE_H

#include <sys/types.h>

long sendfile_copy(int to, int from, off_t *at, size_t length);
long sendfile_copy_range(int from, off_t *at, int to, off_t *to_at, size_t length, unsigned flags);
long sendfile_splice(int from, off_t *at, int to, off_t *to_at, size_t length, unsigned flags);

#endif
