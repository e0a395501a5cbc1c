/*
 * Spares: placeholders that outlive their files, so that a loop of open and close makes no system
 * call for either.
 *
 * To the program a spare's number is closed. So a spare is really closed as soon as any call names
 * its number, or asks the kernel for a new one, and it is reused only while it is the lowest number
 * that the program takes to be free. Nothing here takes a lock.
 */
#ifndef SHIM_FD_FD_CACHE_H
#define SHIM_FD_FD_CACHE_H

#include "shim/base/shim.h"

/* Returns a placeholder under the lowest free number: a spare if it can, and else a new one. */
int fd_cache_get(bool close_on_exec);
/* Takes back a placeholder that is as fd_cache_get() gave it, and no longer in the table. */
void fd_cache_put(int fd, bool close_on_exec);

/* Whether the kernel has a placeholder under that number, or something as useless. */
bool fd_cache_is_placeholder(int fd);
/* Closes that number if it is a spare, and says whether it was. */
bool fd_cache_close(int fd);
/* Call before the kernel is asked for a descriptor. True if there was a spare to close. */
bool fd_cache_close_all(void);
/* Call when the kernel is to close one of the program's numbers. Returns that. */
int fd_cache_note_closing(int fd);

#endif
