/* The working directory. Inside a dataset it is a real one: the source's, or a stand-in. */
#ifndef SHIM_OPS_CWD_H
#define SHIM_OPS_CWD_H

#include "shim/path/lookup.h"

/* As chdir and fchdir. Never SHIM_PASS. */
long cwd_change(const char *path);
long cwd_change_to(int fd);
/* The directory that the kernel must be given for a served place. `out` is a pool's text. */
int cwd_real_dir(char *out, const struct lookup *lookup);

/*
 * As the system call: the length with the NUL. SHIM_PASS unless it is a stand-in. With a NULL
 * buffer it only measures.
 */
long cwd_get(char *buffer, size_t size);

#endif
