#include "shim/path/walk.h"

#include <string.h>
#include <sys/param.h>

#include "shim/dataset/identity.h"
#include "shim/dataset/live.h"
#include "shim/dataset/tagged_fd.h"
#include "shim/file/materialize.h"
#include "shim/file/refresh.h"
#include "shim/path/proc.h"
#include "shim/path/resolve_rules.h"

#define LINKS_MAX 40

static bool is_all_slashes(const char *text)
{
	while (*text == '/')
		text++;
	return *text == '\0';
}

/* The kernel refuses that without a look at the last name. */
static bool creates_with_final_slash(const struct place *place)
{
	return (place->flags & WALK_OPEN) && (place->flags & WALK_CREATE) && *place->rest == '/';
}

static bool should_follow(const struct place *place)
{
	if (!is_all_slashes(place->rest))
		return true;
	if (creates_with_final_slash(place))
		return false;
	return !(place->flags & WALK_NAME) && ((place->flags & WALK_FOLLOW) || *place->rest == '/');
}

static bool is_above(const struct place *place, unsigned kinds)
{
	return !place->mount && view_has_below(place->view, place->path, place->length, kinds);
}

static int jump_to(struct place *place, const char *canonical)
{
	size_t length = strlen(canonical);

	memcpy(place->path, canonical, length + 1);
	place_truncate(place, length == 1 ? 0 : length);
	return place_locate(place);
}

/* Goes to the start of an absolute path, and straight on to a prefix that it begins with. */
static int start_at_root(struct place *place)
{
	struct mount *mount = view_find_mount(place->view, place->rest);

	place->anchor = 0;
	if (!mount || (place->flags & WALK_NO_XDEV))
		return jump_to(place, "/");
	place->rest += mount->prefix_length;
	memcpy(place->path, mount->prefix, mount->prefix_length);
	place_truncate(place, mount->prefix_length);
	return place_enter(place, mount);
}

static int go_up_to(struct place *place, size_t length)
{
	place_truncate(place, length);
	place->anchor = MIN(place->anchor, length);
	return place_locate(place);
}

/* Continues with a link's text in the place of the last component. */
static int follow_link(struct place *place, const char *target, size_t length)
{
	size_t rest = strlen(place->rest) + 1;
	int rc;

	if (++place->links > LINKS_MAX)
		return -ELOOP;
	if (length == 0)
		return -ENOENT;
	rc = rules_check_link(place, *target == '/');
	if (rc < 0)
		return rc;
	if (length + rest > sizeof(place->spliced))
		return -ENAMETOOLONG;
	memmove(place->spliced + length, place->rest, rest);
	place->rest = memcpy(place->spliced, target, length);
	if (*place->rest != '/')
		return go_up_to(place, place_parent_length(place));
	return place->flags & WALK_IN_ROOT ? go_up_to(place, place->anchor) : start_at_root(place);
}

/*
 * A container's runtime has descriptors on mounts that are attached nowhere, or in another
 * namespace. The kernel gives those a path too, such as "/", which here is another directory's.
 */
static bool is_foreign(const struct place *place, int fd, const char *path)
{
	const size_t length = path[1] ? strlen(path) : 0;

	return fd != AT_FDCWD &&
	       view_has_below(place->view, path, length, VIEW_HAS_IN_PLACE | VIEW_HAS_MAPPED) &&
	       !proxy_is_at(fd, path);
}

/* The path of a descriptor or the working directory, as the program knows it. */
static bool find_kernel_path(const struct place *place, int fd, char *out, bool *stands_in)
{
	/* A file that is only read again must keep its bytes, whatever its name now has. */
	const bool by_name =
		(place->flags & (WALK_WRITE | WALK_EMPTY)) || !is_all_slashes(place->rest);

	if (!proxy_kernel_path(fd, out))
		return false;
	*stands_in = proxy_decode_standin(fd, out) ||
		     (fd != AT_FDCWD && by_name && proxy_decode_source(place->view, fd, out));
	return *stands_in || !is_foreign(place, fd, out);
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
static int jump_to_descriptor(struct place *place, int fd, bool ours_only)
{
	struct file *file = follow_get(fd);
	char *text = pool_get_text();
	bool stands_in = false;
	int rc = PLACE_STOP;

	if (file_is_served(file)) {
		place->detoured = true;
		rc = jump_to(place, file->version.path);
	} else if (!text) {
		rc = -ENOMEM;
	} else if ((place->flags & WALK_WRITE) && *place->rest == '\0' && is_copy(fd)) {
		place->touched = true;
		rc = -EROFS;
	} else if (find_kernel_path(place, fd, text, &stands_in) && (stands_in || !ours_only)) {
		place->detoured |= stands_in;
		rc = jump_to(place, text);
	}
	pool_put_text(text);
	file_put(file);
	return rc;
}

/* Whether `fd` is a served file whose name may have come to mean other bytes. */
static bool is_superseded(int fd)
{
	struct file *file = follow_get(fd);
	bool superseded = file_is_served(file) && S_ISREG(file->version.entry.mode) &&
			  (view_is_outdated(file->version.view) || follow_is_marked(file));

	file_put(file);
	return superseded;
}

/* Goes to what is under a descriptor, to open it again or to go on from there. */
static int follow_descriptor(struct place *place, int fd)
{
	const bool reads = is_all_slashes(place->rest) && !(place->flags & WALK_WRITE);
	int rc;

	if (reads)
		place->flags |= WALK_UNCHECKED;
	if (!reads || !is_superseded(fd))
		return jump_to_descriptor(place, fd, reads);
	/* The bytes that the descriptor has are wanted, and only a copy can still give them. */
	rc = backing_escape(fd);
	return rc < 0 ? rc : PLACE_STOP;
}

static int step_proc_link(struct place *place, int fd)
{
	int rc;

	if (!guard_in_vfork_child())
		spare_close(fd);
	if (should_follow(place))
		return follow_descriptor(place, fd);
	rc = place->flags & WALK_READLINK ? jump_to_descriptor(place, fd, true) : PLACE_STOP;
	place->kind = rc == PLACE_GO_ON ? PLACE_MAGIC : PLACE_REAL;
	return rc == PLACE_GO_ON ? PLACE_DONE : rc;
}

static int step_maybe_link(struct place *place)
{
	char *target = place->path + place->length + 1; /* the rest of the buffer is free */
	long length = sys_readlink(place->path, target, sizeof(place->path) - place->length - 1);

	if (length >= 0)
		return follow_link(place, target, length);
	if (length == -EINVAL || (length == -ENOENT && is_all_slashes(place->rest)))
		return PLACE_GO_ON;
	return PLACE_STOP;
}

static int step_real(struct place *place)
{
	struct mount *mount = place->mount ? NULL : view_find_mount(place->view, place->path);
	int fd;

	if (mount)
		return place_enter(place, mount);
	if (place->mount && !(place->flags & (WALK_THOROUGH | WALK_WRITE)))
		return PLACE_STOP;
	/* A prefix is canonical, so what is above it is no link. */
	if (is_above(place, VIEW_HAS_IN_PLACE | VIEW_HAS_MAPPED))
		return PLACE_GO_ON;
	switch (proc_classify(place->path, &fd)) {
	case PROC_ON_THE_WAY:
		/* Every rule forbids the links in /proc that could lead to a dataset. */
		if (place->flags & WALK_RULES)
			return PLACE_STOP;
		place->touched = true;
		return PLACE_GO_ON;
	case PROC_LINK:
		return step_proc_link(place, fd);
	case PROC_OTHER:
		return PLACE_STOP;
	default:
		return should_follow(place) ? step_maybe_link(place) : PLACE_GO_ON;
	}
}

static bool writes_blindly(const struct place *place)
{
	if (!(place->flags & WALK_WRITE) || place->mount->in_place ||
	    !is_all_slashes(place->rest) || !place_may_search(place))
		return false;
	return (place->flags & WALK_REMOVE) || creates_with_final_slash(place);
}

/*
 * Checks a name that the walk is about to go past: a link, or a file that may have become a
 * directory. A link that leads on to a bulk file costs nothing; see walk_path().
 */
static void check_in_passing(struct place *place)
{
	const bool is_link = S_ISLNK(place->entry.mode);
	const bool is_passed = is_link ? should_follow(place) : *place->rest == '/';

	if (!is_passed || !place_needs_check(place))
		return;
	if (is_link && !is_all_slashes(place->rest) && !(place->flags & WALK_CHECK_LINKS))
		place->via_live_link = true;
	else
		place_check(place);
}

static int step_name(struct place *place, const char *name, size_t length)
{
	int rc;

	if (place->length + length + sizeof("//") > sizeof(place->path))
		return -ENAMETOOLONG;
	place->path[place->length] = '/';
	memcpy(place->path + place->length + 1, name, length);
	place_truncate(place, place->length + 1 + length);
	rc = rules_check_descent(place);
	if (rc < 0)
		return rc;
	if (!place->indexed)
		return step_real(place);

	/* The kernel refuses to write to some last names without looking at them. */
	rc = writes_blindly(place) ? -ENOENT : place_look_up(place, length, place->length);
	if (rc == -ENOENT && is_all_slashes(place->rest)) {
		place->kind = PLACE_ABSENT;
		return PLACE_DONE;
	}
	if (rc != PLACE_GO_ON)
		return rc;
	/* In place the link is still there, and `rm -r` must not take it for a directory. */
	if (place->via_link && (place->entry.flags & CS_ENTRY_FOLLOWED) && !should_follow(place))
		place->indexed = false;
	if (place->indexed && !S_ISDIR(place->entry.mode))
		check_in_passing(place);
	if (!place->indexed)
		return step_real(place);
	if (S_ISLNK(place->entry.mode) && should_follow(place))
		return follow_link(place, place->entry.target, place->entry.target_length);
	return PLACE_GO_ON;
}

/* Outside the index, ".." is ours to apply only where the kernel would apply it too. */
static bool may_leave_real(struct place *place)
{
	struct stat st;
	bool is_dir = sys_stat(AT_FDCWD, place->path, &st, 0) == 0 && S_ISDIR(st.st_mode);
	int fd;

	if (!is_above(place, VIEW_HAS_MAPPED))
		return is_dir && proc_classify(place->path, &fd) == PROC_OUTSIDE;
	place->detoured |= !is_dir;
	return true;
}

/* `place->rest` starts with "." or "..", of that length. */
static int step_dots(struct place *place, size_t length)
{
	place->ends_in_dots = is_all_slashes(place->rest + length);
	if (place->indexed && !place_may_search(place))
		return place->mount->in_place ? PLACE_STOP : -EACCES;
	/* No such name can be made or removed, and the kernel has its own error for each try. */
	if (place->ends_in_dots && (place->flags & WALK_NAME))
		return place->indexed && !place->mount->in_place ? PLACE_DONE : PLACE_STOP;
	if (length == 2 && place->via_link)
		return PLACE_STOP;
	if (length == 2 && !place->indexed && place->length > 0 && !may_leave_real(place))
		return PLACE_STOP;
	place->rest += length;
	place->climbed |= length == 2;
	if (length == 1 || ((place->flags & WALK_IN_ROOT) && place->length == place->anchor))
		return PLACE_GO_ON;
	return rules_check_ascent(place) ?: go_up_to(place, place_parent_length(place));
}

static int step(struct place *place)
{
	const char *name = place->rest;
	size_t length;

	while (*name == '/')
		name++;
	length = strchrnul(name, '/') - name;
	if (length == 0)
		return PLACE_DONE;
	if (place->indexed && !S_ISDIR(place->entry.mode))
		return -ENOTDIR;
	if (length <= 2 && name[0] == '.' && name[length - 1] == '.') {
		place->rest = name;
		return step_dots(place, length);
	}
	place->rest = name + length;
	return step_name(place, name, length);
}

static int start(struct place *place, int dirfd)
{
	int rc;

	place->climbed = false;
	place->from_root = *place->rest == '/' && !(place->flags & WALK_IN_ROOT);
	if (place->from_root)
		return place->flags & WALK_BENEATH ? SHIM_PASS : start_at_root(place);
	if (*place->rest == '\0' && (place->flags & WALK_OPEN))
		rc = follow_descriptor(place, dirfd);
	else
		rc = jump_to_descriptor(place, dirfd, false);
	place->anchor = place->length;
	return rc == PLACE_STOP && !place->mount ? SHIM_PASS : rc;
}

static enum place_kind classify_unindexed(struct place *place)
{
	if ((place->flags & WALK_DESCRIBE) && !place->mount && place_find_ancestor(place))
		return PLACE_ENTRY;
	return is_above(place, VIEW_HAS_MAPPED) ? PLACE_ANCESTOR : PLACE_REAL;
}

/* A write goes to the source anyway, and so does the open of a live directory; see open.c. */
static bool is_checked_here(const struct place *place)
{
	if (place->flags & WALK_OPEN)
		return !(place->flags & WALK_CHANGE) && !S_ISDIR(place->entry.mode) &&
		       place_needs_check(place);
	return !(place->flags & WALK_WRITE) && place_needs_check(place);
}

static enum place_kind classify(struct place *place)
{
	if (!place->complete)
		return PLACE_REAL;
	if (!place->indexed)
		return classify_unindexed(place);
	if (mount_mark_sequence(place->mount) != 0 &&
	    mount_is_marked(place->mount, cs_written_inode_key(place->entry.ino)))
		return PLACE_REAL;
	return is_checked_here(place) && !place_check(place) ? PLACE_REAL : PLACE_ENTRY;
}

/* Gives the kernel all that it needs to arrive at the same place, or at the same error. */
static int spell_out(struct place *place)
{
	const char *rest = place->rest;
	const size_t left = strlen(rest);
	char *end = place->path + place->length;

	if (place->length + left + sizeof("//.") > sizeof(place->path))
		return -ENAMETOOLONG;
	if (*rest != '/' && (*rest || place->length == 0))
		*end++ = '/';
	/* The whole is longer than what the caller gave, and may be more than the kernel takes. */
	for (; *rest; rest++)
		if (place->length + left < PATH_MAX || strncmp(rest, "/./", 3) != 0)
			*end++ = *rest;
		else
			rest++;
	*end = '\0';
	if (place->complete && place->ends_in_dots)
		stpcpy(end, "/.");
	return 0;
}

static int finish(struct place *place, enum place_move move)
{
	place->complete = move == PLACE_DONE;
	place->wants_dir = place->complete && (*place->rest == '/' || place->ends_in_dots);
	place->indexed &= place->complete;
	if (place->kind == PLACE_REAL)
		place->kind = classify(place);
	if (place->kind == PLACE_REAL || place->length == 0)
		return spell_out(place);
	if (place->kind != PLACE_ENTRY || !place->wants_dir)
		return 0;
	if (place->flags & WALK_WRITE)
		return spell_out(place);
	return S_ISDIR(place->entry.mode) ? 0 : -ENOTDIR;
}

static int resolve(struct place **out, int dirfd, const char *path, unsigned flags)
{
	struct place *place = *out = place_create(path, flags);
	int rc;

	if (!place)
		return -ENOMEM;
	if (!place->view || (*path == '\0' && !(flags & WALK_EMPTY)) ||
	    (strnlen(path, PATH_MAX) == PATH_MAX && !(flags & WALK_LONG)))
		return SHIM_PASS;
	if (*path == '\0')
		place->flags |= WALK_UNCHECKED;
	for (rc = start(place, dirfd); rc == PLACE_GO_ON;)
		rc = step(place);
	if (rc >= 0)
		rc = finish(place, rc);
	/* Where nothing of ours was involved, the kernel's error is the one to have. */
	return rc < 0 && !place->touched && !place->detoured ? SHIM_PASS : rc;
}

static bool ends_at_bulk(const struct place *place)
{
	return place->kind == PLACE_ENTRY && place->mount && !(place->flags & WALK_WRITE) &&
	       !place_needs_check(place);
}

int walk_path(struct place **out, int dirfd, const char *path, unsigned flags)
{
	const int rc = resolve(out, dirfd, path, flags);

	if (!*out)
		return -ENOMEM;
	if (!(*out)->via_live_link || (rc == 0 && ends_at_bulk(*out)))
		return rc;
	place_release(*out);
	return resolve(out, dirfd, path, flags | WALK_CHECK_LINKS);
}
