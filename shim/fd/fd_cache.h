/*
 * Placeholders, and the fd cache, which reuses them.
 *
 * A virtual descriptor needs a real number, so the kernel has a placeholder there: a descriptor on
 * which every read fails. When the program closes the file, the placeholder stays open in the fd
 * cache. A loop of open and close then makes no system call for either.
 *
 * To the program, the number of a cached placeholder is closed. Two rules keep that true:
 *
 *  - A cached placeholder is really closed as soon as any call names its number, or asks the kernel
 *    for a new descriptor.
 *  - It is reused only while it has the lowest number that the program takes to be free.
 *
 * All calls may overlap. Only the making of the process's first placeholder takes the lock.
 */
#ifndef SHIM_FD_FD_CACHE_H
#define SHIM_FD_FD_CACHE_H

#include "shim/base/shim.h"

/* Returns a placeholder under the lowest free number, from the fd cache if it can, or an error. */
int fd_cache_get(bool close_on_exec);
/*
 * Caches or closes a placeholder. It must be as fd_cache_get() returned it, and its file must have
 * been removed from the descriptor table.
 */
void fd_cache_put(int fd, bool close_on_exec);

/* Whether the kernel has a placeholder under `fd`. Any O_PATH descriptor counts as one. */
bool fd_cache_is_placeholder(int fd);
/* Closes `fd` if it is in the fd cache, and returns whether it was. */
bool fd_cache_close(int fd);
/*
 * Empties the fd cache, and returns whether it had anything in it. Call it before asking the kernel
 * for a descriptor. It does nothing in a vfork child.
 */
bool fd_cache_close_all(void);
/* Notes that one of the program's numbers is about to be closed, and so be free. Returns `fd`. */
int fd_cache_note_closing(int fd);

#endif
