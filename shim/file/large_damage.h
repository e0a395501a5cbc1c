/*
 * Gets the bytes of a large file from the source, once the cache's copy has failed with `error`.
 * Each function warns the user, and reports the damage.
 *
 * Errors:  -EIO if the source cannot give the file's version.
 * Threads: all calls may overlap. They wait for the source.
 */
#ifndef SHIM_FILE_LARGE_DAMAGE_H
#define SHIM_FILE_LARGE_DAMAGE_H

#include "shim/file/file.h"

/*
 * Reads the start of a range that lies within the file, and returns how many bytes that is. The
 * file's descriptors stay as they are. -EFAULT: `data` is a bad address.
 */
long large_damage_read(struct file *file, int error, char *data, size_t length, uint64_t offset);
/* Puts the source's file under the descriptors. Their offset is then no longer shared. */
int large_damage_replace(struct file *file, int error);

#endif
