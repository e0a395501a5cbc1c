/* Recognises the links in /proc by which a process names its own descriptors and directory. */
#ifndef SHIM_PATH_PROC_H
#define SHIM_PATH_PROC_H

enum proc_role {
	PROC_OUTSIDE, /* it is not below /proc */
	PROC_ABOVE_LINK,
	PROC_LINK,
	PROC_OTHER, /* no concern of ours, and nothing below it is */
};

/* `path` is absolute and tidy. For a link, *fd is its descriptor or AT_FDCWD. */
enum proc_role proc_classify(const char *path, int *fd);

#endif
