/*
 * Keeps open files up to date with writes in place, and with other processes that share them. These
 * calls may overlap. If one cannot switch a file to the source, the file keeps its cached bytes.
 */
#ifndef SHIM_FILE_REFRESH_H
#define SHIM_FILE_REFRESH_H

#include "shim/file/file.h"

/*
 * As file_get(), but first brings the file up to date. Use this in any call that reads the file's
 * bytes, attributes or offset. While nothing has changed, it takes no lock and makes no system
 * call.
 */
struct file *refresh_get_file(int fd);

/*
 * Brings every open file up to date. Call this between marking a write and making it, while the
 * files can still be opened at the source by their old names.
 */
void refresh_all(void);

/*
 * Checks a cached live file at the source, to notice a writer that leaves no dirty mark. It does so
 * at most once a second, and only if the offset is at the file's end, or is 0 and `or_at_start` is
 * set.
 */
void refresh_from_source(struct file *file, int fd, bool or_at_start);

/* Whether a served file, or any name on its path, has a dirty mark. */
bool refresh_is_marked(const struct file *file);

#endif
