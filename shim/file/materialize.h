/*
 * Materializing puts a real file under an open file's descriptors, at the same offset, so that the
 * kernel can serve them. It is needed when a descriptor goes where the shim cannot follow, when the
 * file's pack proves to be damaged, and when the file is written in place. swap.c explains how
 * it works.
 *
 * Errors: a function that returns int returns a negative errno on failure, and otherwise 0 unless
 * it says more. After a failure the placeholder stays, so the kernel fails on the descriptor and
 * never returns wrong bytes.
 * Threads: all calls may overlap. They take critical_lock() themselves, and may wait for the
 * source.
 */
#ifndef SHIM_FILE_MATERIALIZE_H
#define SHIM_FILE_MATERIALIZE_H

#include "shim/file/file.h"

/* Makes `fd` work without the shim. It does nothing to a descriptor that is not virtual. */
int materialize_fd(int fd);

/*
 * In a vfork child, puts a real file under the child's `fd` only. The parent's struct file stays
 * virtual, and finds the real file in the mailbox when it is next used.
 */
void materialize_in_vfork_child(struct file *file, int fd);

/*
 * Call this on finding FILE_OFFSET_MOVED in a virtual file's offset, and then try again. After it
 * succeeds, either the file is not virtual or file_offset() leads to a usable offset. It fails with
 * -EIO.
 */
int materialize_if_moved(struct file *file);

/* Puts the source's own file under a virtual file's descriptors, if it can. */
void materialize_from_source(struct file *file);

/*
 * Puts `lock_fd`, which must be on the source's file, under the file's descriptors. They then have
 * the program's locks, and the kernel serves them.
 */
void materialize_from_lock(struct file *file);

/*
 * Puts `fd`, which is on a source's file that has changed, under the file's descriptors, and closes
 * it. If `fd` is a negative errno, that is returned.
 */
int materialize_from_changed(struct file *file, int fd);

/*
 * Switches a ranged file to the cache, if it has been stored since it was opened. Returns whether
 * it did.
 */
bool materialize_from_cache(struct file *file);

/*
 * Call this when reading a virtual file's pack, or a large file, has failed with `rc`. It warns the
 * user, and switches the file to the source. It fails with -EIO.
 */
int materialize_recover(struct file *file, int rc);
/* Makes every read of a large file's descriptors fail, even one that the shim does not see. */
void materialize_revoke(struct file *file);

/* Returns the flags with which to open a real file for `file`. */
int materialize_flags(const struct file *file);

/*
 * Returns a new descriptor on the source's own file, for the caller to close, and leaves `file` as
 * it is. -ENODATA: the dataset is not checked at its source. -ESTALE: the file has changed there.
 */
int materialize_open_source(const struct file *file);

#endif
