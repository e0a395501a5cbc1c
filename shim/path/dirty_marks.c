#include "shim/path/dirty_marks.h"

#include <string.h>

#include "cachestore/host/base/hash.h"
#include "shim/base/log.h"
#include "shim/dataset/alias.h"
#include "shim/dataset/dirty.h"
#include "shim/dataset/identity.h"
#include "shim/dataset/source_dir.h"
#include "shim/dataset/tagged_fd.h"
#include "shim/file/refresh.h"
#include "shim/path/stale_write.h"

/* How far ahead of this node's clock a file server's may be, in seconds. */
#define CLOCK_SKEW_MAX 300

static void lock_dirty_set(struct route *route, const struct dataset *dataset)
{
	if (route->dirty_lock || dataset->state == 0 || !dataset->dirty.writable)
		return;
	/* Without it, a listing that overlaps the write may miss it; the next one will not. */
	critical_enter();
	route->dirty_lock = cache_lock_adopt(cs_dirty_set_lock(&dataset->dirty));
	critical_leave();
}

/* Returns whether the mark is new. */
static bool mark(struct dataset *dataset, uint64_t key)
{
	const bool is_new = !dirty_is_marked(dataset, key);

	dirty_mark(dataset, key);
	return is_new;
}

/*
 * The write may reach the source and the node then lose power. So a mark that hides something in
 * the index is on the disk first. A name that the index lacks needs no such mark.
 */
static void commit_marks(const struct dataset *dataset, bool hides_index)
{
	if (hides_index && dataset->dirty.writable) {
		critical_enter();
		cs_dirty_set_sync(&dataset->dirty);
		critical_leave();
	}
	refresh_all();
}

/* Other names of a hard-linked file, and those who have it open, know it by its inode. */
static bool mark_inode(struct dataset *dataset, uint64_t ino, unsigned flags)
{
	if (flags & ROUTE_REMOVE)
		dirty_mark(dataset, dirty_unlinked_key(ino));
	return mark(dataset, cs_dirty_set_inode_key(ino));
}

/* A write through a descriptor must reach the source, never our copy. */
static int check_descriptor(int fd)
{
	struct file *file = refresh_get(fd);
	bool is_still_served = file_is_served(file);

	file_put(file);
	return is_still_served ? -ESTALE : 0;
}

static int stat_target(const struct route *route, struct stat *st)
{
	struct file *file = *route->given_path ? NULL : file_get(route->given_dirfd);
	bool by_name = *route->given_path || file_is_served(file);

	file_put(file);
	return by_name ? sys_stat(AT_FDCWD, route->lookup->path, st, AT_SYMLINK_NOFOLLOW)
		       : sys_fstat(route->given_dirfd, st);
}

/* By mkdir, symlink or rename; `found` is what has the name now, if anything. */
static bool may_replace_directory(unsigned flags, const struct stat *found)
{
	const bool is_rmdir = (flags & ROUTE_REMOVE) && (flags & ROUTE_DIRECTORY);

	return (flags & WALK_NAME) && !(flags & ROUTE_CONTENT) && !is_rmdir &&
	       !(found && S_ISREG(found->st_mode));
}

/* A temporary file is made exclusively, and some libraries rename it with an inline system call. */
static bool may_make_temporary_file(unsigned flags)
{
	return (flags & ROUTE_EXCLUSIVE) && (flags & ROUTE_CONTENT);
}

static void mark_name(const struct route *route, const struct stat *found)
{
	const struct lookup *lookup = route->lookup;
	const struct index_probe *last_probe = &lookup->last_probe;
	const bool is_named = last_probe->length == lookup->length;
	const bool has_parent = is_named && last_probe->name_key != CS_ROOT_ID;
	const unsigned flags = route->flags;
	struct dataset *dataset = lookup->dataset;
	bool hides_index = lookup->indexed;

	if (lookup->indexed)
		mark_inode(dataset, lookup->entry.ino, flags);
	if (found)
		hides_index |= mark_inode(dataset, found->st_ino, flags) && found->st_nlink > 1;
	hides_index |= mark(dataset, last_probe->name_key) && found && is_named;
	if (is_named && may_replace_directory(flags, found))
		mark(dataset, cs_dirty_set_replaced_key(last_probe->name_key));
	if (has_parent &&
	    ((flags & ROUTE_REMOVE) || ((flags & ROUTE_CREATE) && !(found && lookup->indexed))))
		hides_index |= mark(dataset, cs_dirty_set_inode_key(last_probe->parent_ino));
	if (has_parent && may_make_temporary_file(flags))
		hides_index |= mark(dataset, cs_dirty_set_temporary_key(last_probe->parent_key));
	commit_marks(dataset, hides_index);
}

/* A new name in the bare mount point would never reach the source, and would hide the dataset. */
static bool is_unmounted(const struct dataset *dataset)
{
	struct stat st;

	if (dataset->state < 0 || overmount_has(&dataset->overmounts, CS_ROOT_ID) ||
	    sys_stat(AT_FDCWD, dataset->prefix, &st, 0) < 0 ||
	    st.st_dev == identity_device(dataset, &dataset->index.root) ||
	    source_dir_exists(dataset))
		return false;
	log_warn("cannot write below '%s': its source is not mounted", dataset->prefix);
	return true;
}

int dirty_marks_set_in_place(struct route *route)
{
	const struct lookup *lookup = route->lookup;
	const unsigned flags = route->flags;
	struct stat st;
	bool exists;
	int rc;

	/* The kernel is about to fail on the way there. */
	if (!lookup->complete)
		return 0;
	exists = stat_target(route, &st) == 0;
	/* makedirs(exist_ok=True) is no reason to stop serving a directory. */
	if (exists && S_ISDIR(st.st_mode) && (flags & (ROUTE_EXCLUSIVE | ROUTE_CONTENT)))
		return 0;

	if (!exists && is_unmounted(lookup->dataset))
		return -EROFS;
	rc = exists ? stale_write_check(route, &st) : 0;
	lock_dirty_set(route, lookup->dataset);
	mark_name(route, exists ? &st : NULL);
	if (rc < 0)
		return rc;
	return *route->given_path ? 0 : check_descriptor(route->given_dirfd);
}

/* Moving a directory moves the datasets below it. */
static void mark_datasets_below(struct route *route)
{
	const struct lookup *lookup = route->lookup;

	for (struct dataset *dataset = lookup->catalog->datasets; dataset;
	     dataset = dataset->next) {
		if (!dataset->in_place ||
		    !dataset_lies_below(dataset, lookup->path, lookup->length))
			continue;
		dataset_load(dataset);
		lock_dirty_set(route, dataset);
		commit_marks(dataset, mark(dataset, CS_ROOT_ID));
	}
}

/* Whether a file or directory outside a dataset may be in its index as well. */
static bool may_be_indexed(struct dataset *dataset, const struct stat *st)
{
	const bool is_hard_link = S_ISREG(st->st_mode) && st->st_nlink > 1;
	const bool follows_links =
		cs_definition_get(&dataset->stored.definition, CS_KEY_FOLLOW_LINKS, NULL);

	if (!dataset->in_place || !(is_hard_link || follows_links) || dataset_load(dataset) < 0)
		return false;
	overmount_check(dataset);
	if (is_hard_link && identity_device(dataset, &dataset->index.root) == st->st_dev)
		return true;
	/* A job's own new files would fill the table, and are too young to have been listed. */
	return follows_links && st->st_ctime <= dataset->index.written_at + CLOCK_SKEW_MAX;
}

/* The first `length` bytes of the path may be in a dataset too, by a hard or a followed link. */
static void mark_other_names(struct route *route, size_t length)
{
	struct lookup *lookup = route->lookup;
	const char kept = lookup->path[length];
	struct stat st;
	int rc;

	lookup->path[length] = '\0';
	rc = sys_stat(AT_FDCWD, lookup->path, &st, AT_SYMLINK_NOFOLLOW);
	lookup->path[length] = kept;
	if (rc < 0 || !(S_ISREG(st.st_mode) || S_ISDIR(st.st_mode)))
		return;
	for (struct dataset *dataset = lookup->catalog->datasets; dataset;
	     dataset = dataset->next) {
		if (!may_be_indexed(dataset, &st))
			continue;
		lock_dirty_set(route, dataset);
		commit_marks(dataset, mark_inode(dataset, st.st_ino, 0));
	}
}

static bool any_follows_links(const struct catalog *catalog)
{
	for (const struct dataset *dataset = catalog->datasets; dataset; dataset = dataset->next)
		if (dataset->in_place &&
		    cs_definition_get(&dataset->stored.definition, CS_KEY_FOLLOW_LINKS, NULL))
			return true;
	return false;
}

static void mark_links(struct route *route)
{
	const struct lookup *lookup = route->lookup;
	const bool changes_name = (route->flags & (ROUTE_CREATE | ROUTE_REMOVE)) &&
				  any_follows_links(lookup->catalog);

	if (changes_name || (route->flags & ROUTE_CHANGE))
		mark_other_names(route, lookup->length);
	if (changes_name)
		mark_other_names(route, lookup_parent_length(lookup));
}

static long move_dirty_lock(struct route *route, struct route *other)
{
	if (!route->dirty_lock) {
		route->dirty_lock = other->dirty_lock;
		other->dirty_lock = NULL;
	}
	return 0;
}

/* Marks the write as if it were made by the dataset's own path. */
static int mark_alias(struct route *route)
{
	const unsigned flags = (route->flags & ~(WALK_RULES | WALK_EMPTY)) | ROUTE_NO_ALIAS;
	char *path;
	long rc = 0;

	if ((route->flags & ROUTE_NO_ALIAS) || strcmp(route->lookup->path, "/dev/null") == 0)
		return 0;
	path = slab_get_text();
	if (path && alias_resolve(route->lookup->catalog, route->lookup->path, path)) {
		struct route same = route_to(route->call, AT_FDCWD, path, flags);

		rc = ROUTE(same, 0, move_dirty_lock(route, &same));
	}
	slab_put_text(path);
	return rc == -ESTALE ? -ESTALE : 0;
}

int dirty_marks_set_outside(struct route *route)
{
	if (!(catalog_poll() & CATALOG_HAS_IN_PLACE))
		return 0;
	if ((route->flags & ROUTE_REMOVE) && route->lookup->length > 0)
		mark_datasets_below(route);
	mark_links(route);
	return mark_alias(route);
}

void dirty_marks_set_for_descriptor(int fd)
{
	/* Each process whose output goes to a file comes here, so it searches for no alias. */
	const unsigned flags = WALK_EMPTY | ROUTE_CHANGE | ROUTE_CREATE | ROUTE_NO_ALIAS;
	struct route route = route_to("write", fd, "", flags);
	struct stat st;

	if (sys_fstat(fd, &st) == 0 && S_ISREG(st.st_mode) && st.st_nlink > 0)
		ROUTE(route, 0, route_keep_dirty_lock(&route, fd));
}

uint64_t dirty_marks_hash_name(int fd)
{
	char *path = slab_get_text();
	const uint64_t hash =
		path && tagged_fd_kernel_path(fd, path) ? cs_hash(path, strlen(path), 0) : 0;

	slab_put_text(path);
	return hash;
}
