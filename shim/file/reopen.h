/*
 * Keeps the checks on a large file that the kernel has opened for the program, as it does through
 * /dev/stdin or a link in /proc. Calls may overlap.
 */
#ifndef SHIM_FILE_REOPEN_H
#define SHIM_FILE_REOPEN_H

/*
 * If the new descriptor `fd`, which was opened with `flags`, can read a large file of the cache,
 * this enters it in the table. It costs any other readable descriptor one system call.
 */
void reopen_adopt(int fd, int flags);

#endif
