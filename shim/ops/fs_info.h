/*
 * Questions about a file's file system: its statistics, watches, handles and extended attributes.
 * The cache's own file system answers for a dataset. None returns SHIM_PASS.
 */
#ifndef SHIM_OPS_FS_INFO_H
#define SHIM_OPS_FS_INFO_H

#include <fcntl.h>
#include <sys/vfs.h>

#include "shim/path/route.h"

/* How a call names its file. */
struct subject {
	int fd; /* if there is no path */
	const char *path;
	enum {
		SUBJECT_PATH,
		SUBJECT_LINK,
		SUBJECT_FD
	} kind;
};

#define BY_PATH(path) ((struct subject){ AT_FDCWD, path, SUBJECT_PATH })
#define BY_LINK(path) ((struct subject){ AT_FDCWD, path, SUBJECT_LINK })
#define BY_FD(fd) ((struct subject){ fd, "", SUBJECT_FD })

/* Besides enum route_flag: the call works on a descriptor that was opened with O_PATH. */
#define FS_INFO_ALLOWS_O_PATH (1 << 16)

/* `flags` adds to those of the subject. */
struct route fs_info_route(const char *call, struct subject subject, unsigned flags);

/* The path to ask about the file system of a served place, and whether to call it read-only. */
const char *fs_info_path(const struct lookup *lookup, struct subject subject, bool *read_only);

long fs_info_statfs(struct subject subject, struct statfs *out);
/* The index has no attributes. Whether the source is asked for one, or with NULL for the list. */
bool fs_info_shows_sources_xattrs(const struct lookup *lookup, const char *name);
long fs_info_get_xattr(struct subject subject, const char *name, void *value, size_t size);
long fs_info_list_xattrs(struct subject subject, char *list, size_t size);
long fs_info_set_xattr(struct subject subject, const char *name, const void *value, size_t size,
		       int flags);
long fs_info_remove_xattr(struct subject subject, const char *name);
long fs_info_add_watch(int fd, const char *path, uint32_t mask);
long fs_info_name_to_handle(int dirfd, const char *path, struct file_handle *handle, int *mount_id,
			    int flags);

#endif
