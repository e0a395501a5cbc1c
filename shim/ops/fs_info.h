/*
 * The calls that ask a file's file system about more than the index has: statfs, inotify watches
 * and file handles (fs_info.c), and extended attributes (fs_info_xattr.c).
 *
 * A function that returns long acts as the call of its name does, and returns its result or a
 * negative errno. It calls the kernel itself where that is needed, so it never returns SHIM_PASS.
 */
#ifndef SHIM_OPS_FS_INFO_H
#define SHIM_OPS_FS_INFO_H

#include <fcntl.h>
#include <sys/vfs.h>

#include "shim/path/route.h"

/*
 * How a call names its file. Many calls have three forms, like getxattr, lgetxattr and fgetxattr,
 * and a subject lets one function serve them all.
 */
struct subject {
	int fd; /* for SUBJECT_FD */
	const char *path;
	enum {
		SUBJECT_PATH, /* by a path, following a final link */
		SUBJECT_LINK, /* by a path, without following it */
		SUBJECT_FD,   /* by a descriptor */
	} kind;
};

#define BY_PATH(name) ((struct subject){ .fd = AT_FDCWD, .path = (name), .kind = SUBJECT_PATH })
#define BY_LINK(name) ((struct subject){ .fd = AT_FDCWD, .path = (name), .kind = SUBJECT_LINK })
#define BY_FD(number) ((struct subject){ .fd = (number), .path = "", .kind = SUBJECT_FD })

/* A flag for fs_info_route(): the call works on a descriptor that was opened with O_PATH. */
#define FS_INFO_ALLOWS_O_PATH ROUTE_FIRST_FREE_FLAG

/* As route_to(), for a subject. The flags that the subject implies are added to `flags`. */
struct route fs_info_route(const char *call, struct subject subject, unsigned flags);

/*
 * Returns a real path whose file system stands for that of a served lookup. *read_only says whether
 * to report that file system as read-only.
 */
const char *fs_info_path(const struct lookup *lookup, struct subject subject, bool *read_only);

long fs_info_statfs(struct subject subject, struct statfs *out);
long fs_info_add_watch(int fd, const char *path, uint32_t mask);
long fs_info_name_to_handle(int dirfd, const char *path, struct file_handle *handle, int *mount_id,
			    int flags);

/*
 * Whether the source is asked for a served lookup's extended attribute `name`, or for the list of
 * them if `name` is NULL. If it is not, the file appears to have none.
 */
bool fs_info_uses_source_xattrs(const struct lookup *lookup, const char *name);

long fs_info_get_xattr(struct subject subject, const char *name, void *value, size_t size);
long fs_info_list_xattrs(struct subject subject, char *list, size_t size);
long fs_info_set_xattr(struct subject subject, const char *name, const void *value, size_t size,
		       int flags);
long fs_info_remove_xattr(struct subject subject, const char *name);

#endif
