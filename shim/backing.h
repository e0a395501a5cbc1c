/*
 * Puts something real under an open file's numbers, at its offset: when a descriptor goes where the
 * shim cannot follow, when its pack proves damaged, and when its file is written in place.
 */
#ifndef SHIM_BACKING_H
#define SHIM_BACKING_H

#include <poll.h>
#include <sys/select.h>

#include "shim/file.h"

/* As file_get(), but first lets the file catch up with any write to it. */
struct file *backing_get(int fd);

/* Makes `fd` work without the shim, if it is held. A failure leaves the loud placeholder. */
int backing_escape(int fd);
/* The same, for each descriptor that is to be waited for. They return their argument. */
struct pollfd *backing_escape_polled(struct pollfd *fds, nfds_t count);
fd_set *backing_escape_selected(int limit, fd_set *set);

/* In a vfork child: puts something real under just that number, and tells the parent. */
void backing_escape_in_vfork_child(struct file *file, int fd);
/* Gives a held file the source's own descriptor, if names are checked there and it is unchanged. */
void backing_take_source(struct file *file);
/* Puts the source's descriptor that has the file's locks under its numbers. */
void backing_take_lock(struct file *file);

/* Call on finding FILE_OFFSET_MOVED. Unless it fails, the file is no longer held or can be read. */
int backing_settle(struct file *file);

/* Warns, and turns to the source, for a held file whose pack failed with `rc`. Fails with EIO. */
int backing_recover(struct file *file, int rc);

/*
 * Turns to the cache, for a ranged file that has been stored since it was opened. True if it
 * did.
 */
bool backing_take_stored(struct file *file);

/* Lets a held live file catch up with another writer, at most once a second. */
void backing_follow_source(struct file *file);

/* Whether a served file, or a name on its path, has been marked as written. */
bool backing_is_marked(const struct file *file);

/* Lets every open file catch up with marks just made, before the write moves or removes a name. */
void backing_follow_marks(void);

#endif
