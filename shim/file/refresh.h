/* Keeps open files abreast of writes in place, and of other processes that share them. */
#ifndef SHIM_FILE_REFRESH_H
#define SHIM_FILE_REFRESH_H

#include "shim/file/file.h"

/* As file_get(), but first lets the file catch up. */
struct file *refresh_get(int fd);
/* Lets every open file catch up with marks just made, before the write moves or removes a name. */
void refresh_all(void);
/*
 * Lets a watched file catch up with a writer that leaves no mark, at most once a second, if its
 * offset is at its end. With `or_at_start`, also if that is 0.
 */
void refresh_from_source(struct file *file, int fd, bool or_at_start);

/* Whether a served file, or a name on its path, has been marked as written. */
bool refresh_is_marked(const struct file *file);

#endif
