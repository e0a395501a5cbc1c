/*
 * Recognises the links in /proc by which a process names its own descriptors and working directory.
 */
#ifndef SHIM_PATH_PROC_H
#define SHIM_PATH_PROC_H

enum proc_role {
	PROC_OUTSIDE,	 /* an ordinary path, to be walked like any other */
	PROC_ABOVE_LINK, /* a directory on the way to such a link, such as /proc/self/fd */
	PROC_LINK,	 /* such a link */
	PROC_OTHER,	 /* anything else in /proc, which is left to the kernel with all below it */
};

/*
 * Classifies an absolute path that has no ".", ".." or repeated slash. For PROC_LINK, it sets *fd
 * to the link's descriptor, or to AT_FDCWD for the working directory.
 */
enum proc_role proc_classify(const char *path, int *fd);

#endif
