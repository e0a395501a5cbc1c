#include "shim/path/walk_fd.h"

#include <string.h>

#include "shim/dataset/identity.h"
#include "shim/dataset/tagged_fd.h"
#include "shim/file/materialize.h"
#include "shim/file/refresh.h"

/*
 * A container's runtime has descriptors on mounts that are attached nowhere, or in another
 * namespace. The kernel gives those a path too, such as "/", which here is another directory's.
 */
static bool is_foreign(const struct lookup *lookup, int fd, const char *path)
{
	const size_t length = path[1] ? strlen(path) : 0;

	return fd != AT_FDCWD &&
	       catalog_has_below(lookup->catalog, path, length,
				 CATALOG_HAS_IN_PLACE | CATALOG_HAS_MAPPED) &&
	       !tagged_fd_is_at(fd, path);
}

/* The path of a descriptor or the working directory, as the program knows it. */
static bool find_kernel_path(const struct lookup *lookup, int fd, char *out, bool *is_tagged)
{
	/* A file that is only read again must keep its bytes, whatever its name now has. */
	const bool by_name =
		(lookup->flags & (WALK_WRITE | WALK_EMPTY)) || !path_is_all_slashes(lookup->rest);

	if (!tagged_fd_kernel_path(fd, out))
		return false;
	*is_tagged =
		tagged_fd_decode_stub_dir(fd, out) ||
		(fd != AT_FDCWD && by_name && tagged_fd_decode_source(lookup->catalog, fd, out));
	return *is_tagged || !is_foreign(lookup, fd, out);
}

/* An inherited copy of a dataset's file cannot be traced to its source, so cannot be written. */
static bool is_copy(int fd)
{
	struct stat st;

	return sys_fstat(fd, &st) == 0 && identity_recover(fd, &st);
}

/*
 * Goes to what a descriptor refers to. With `ours_only`, not if the kernel knows it as well as we
 * do. Where it does not go, it stops.
 */
int walk_fd_jump(struct lookup *lookup, int fd, bool served_only)
{
	struct file *file = refresh_get(fd);
	char *text = slab_get_text();
	bool is_tagged = false;
	int rc = LOOKUP_STOP;

	if (file_is_served(file)) {
		lookup->path_is_rewritten = true;
		rc = lookup_jump(lookup, file->version.path);
	} else if (!text) {
		rc = -ENOMEM;
	} else if ((lookup->flags & WALK_WRITE) && *lookup->rest == '\0' && is_copy(fd)) {
		lookup->touched = true;
		rc = -EROFS;
	} else if (find_kernel_path(lookup, fd, text, &is_tagged) && (is_tagged || !served_only)) {
		lookup->path_is_rewritten |= is_tagged;
		rc = lookup_jump(lookup, text);
	}
	slab_put_text(text);
	file_put(file);
	return rc;
}

/* Whether `fd` is a served file whose name may have come to mean other bytes. */
static bool is_superseded(int fd)
{
	struct file *file = refresh_get(fd);
	bool superseded = file_is_served(file) && S_ISREG(file->version.entry.mode) &&
			  (catalog_is_outdated(file->version.catalog) || refresh_is_marked(file));

	file_put(file);
	return superseded;
}

/* Goes to what is under a descriptor, to open it again or to go on from there. */
int walk_fd_follow(struct lookup *lookup, int fd)
{
	const bool reads = path_is_all_slashes(lookup->rest) && !(lookup->flags & WALK_WRITE);
	int rc;

	if (reads)
		lookup->flags |= WALK_UNCHECKED;
	if (!reads || !is_superseded(fd))
		return walk_fd_jump(lookup, fd, reads);
	/* The bytes that the descriptor has are wanted, and only a copy can still give them. */
	rc = materialize_fd(fd);
	return rc < 0 ? rc : LOOKUP_STOP;
}
