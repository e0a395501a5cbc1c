/*
 * Puts something real under an open file's numbers, at its offset: when a descriptor goes where the
 * shim cannot follow, when its pack proves damaged, and when its file is written in place.
 */
#ifndef SHIM_FILE_MATERIALIZE_H
#define SHIM_FILE_MATERIALIZE_H

#include <poll.h>
#include <sys/select.h>

#include "shim/file/file.h"

/* Makes `fd` work without the shim, if it is held. A failure leaves the loud placeholder. */
int materialize_fd(int fd);
/* The same, for each descriptor that is to be waited for. They return their argument. */
struct pollfd *materialize_polled(struct pollfd *fds, nfds_t count);
fd_set *materialize_selected(int limit, fd_set *set);

/* In a vfork child: puts something real under just that number, and tells the parent. */
void materialize_in_vfork_child(struct file *file, int fd);
/* Opens the source's own file, if the dataset's names are checked there and it is unchanged. */
int materialize_open_source(const struct file *file);
/* Puts that under a held file's numbers, if it can. */
void materialize_from_source(struct file *file);
/* Puts the source's descriptor that has the file's locks under its numbers. */
void materialize_from_lock(struct file *file);

/* Call on finding FILE_OFFSET_MOVED. Unless it fails, the file is no longer held or can be read. */
int materialize_if_moved(struct file *file);

/* The flags to open a file's backing with. */
int materialize_flags(const struct file *file);
/* Puts the source's changed file under its numbers, and closes `fd`, which may be an error. */
int materialize_from_changed(struct file *file, int fd);

/* Warns, and turns to the source, for a held file whose pack failed with `rc`. Fails with EIO. */
int materialize_recover(struct file *file, int rc);

/*
 * Turns to the cache, for a ranged file that has been stored since it was opened. True if it
 * did.
 */
bool materialize_from_cache(struct file *file);

#endif
