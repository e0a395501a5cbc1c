/* Calls that have the kernel move a file's bytes, here a range of its pack. Never SHIM_PASS. */
#ifndef SHIM_OPS_SENDFILE_H
#define SHIM_OPS_SENDFILE_H

#include <sys/types.h>

long sendfile_copy(int to, int from, off_t *at, size_t length);
long sendfile_copy_range(int from, off_t *at, int to, off_t *to_at, size_t length, unsigned flags);
long sendfile_splice(int from, off_t *at, int to, off_t *to_at, size_t length, unsigned flags);

#endif
