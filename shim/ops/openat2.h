/* openat2, which is an open with rules for how its path may be resolved. */
#ifndef SHIM_OPS_OPENAT2_H
#define SHIM_OPS_OPENAT2_H

#include <linux/openat2.h>
#include <stddef.h>

/* As the system call. Returns a descriptor or a negative errno, and never SHIM_PASS. */
long openat2_open(int dirfd, const char *path, const struct open_how *how, size_t size);

#endif
