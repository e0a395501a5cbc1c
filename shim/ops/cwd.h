/* The working directory. The functions return a result or a negative errno. */
#ifndef SHIM_OPS_CWD_H
#define SHIM_OPS_CWD_H

#include "shim/path/lookup.h"

/* As chdir and fchdir. They never return SHIM_PASS. */
long cwd_chdir(const char *path);
long cwd_fchdir(int fd);

/*
 * Finds the real directory that the kernel must enter for a served lookup, and creates it if it is
 * a stub. `out` gets its path, and has SLAB_TEXT_SIZE bytes.
 */
int cwd_real_dir(char *out, const struct lookup *lookup);

/*
 * As the getcwd system call, which returns the path's length with its NUL. With a NULL `buffer` it
 * only measures. Returns SHIM_PASS unless the working directory is a stub directory.
 */
long cwd_get(char *buffer, size_t size);

#endif
