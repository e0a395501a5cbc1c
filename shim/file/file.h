/*
 * Open files: the shim's counterpart of the kernel's open file description, shared by duplicates.
 *
 * A small file or a directory starts out held: its number is real, but what the kernel has there is
 * a placeholder, on which any call that slips past the shim fails. When the kernel must serve it,
 * something real takes the placeholder's place; see materialize.h.
 */
#ifndef SHIM_FILE_FILE_H
#define SHIM_FILE_FILE_H

#include "shim/dataset/miss.h"
#include "shim/fd/fd_cache.h"
#include "shim/fd/mailbox.h"
#include "shim/file/inherit.h"

/* What the kernel has under the file's numbers. */
enum file_state {
	FILE_VIRTUAL,	  /* a placeholder */
	FILE_LOCAL,	  /* a local copy, or a stand-in for a directory */
	FILE_SOURCE,	  /* the source's own, which was the listed version */
	FILE_PASSTHROUGH, /* the source's own, about which the index has no say */
	FILE_ANCESTOR,	  /* a directory above a mapped prefix, whose listing needs completing */
	FILE_WRITER, /* a file opened for writing in place, for which we have only `dirty_lock` */
};

/* Whether the file's only number still has a placeholder as it was made, which can be reused. */
enum file_placeholder {
	PLACEHOLDER_CHANGED,
	PLACEHOLDER_PLAIN,
	PLACEHOLDER_CLOEXEC,
};

/* Set in an offset once another is the one that counts: the kernel's, or that in a mailbox. */
#define FILE_OFFSET_MOVED (UINT64_C(1) << 63)

struct file {
	atomic_uint refs;
	_Atomic enum file_state state;
	atomic_int flags;	 /* as F_GETFL gives them */
	_Atomic uint64_t offset; /* of a held file, or in a directory's listing */
	struct mailbox_cell
		*_Atomic shared; /* has the offset instead, once others share the file */
	struct mailbox *mailbox;
	struct version version; /* `dataset` is NULL in an ancestor or a writer */
	struct cs_open_pack *pack;
	uint64_t pack_offset;
	bool direct; /* it is large, local and was opened with O_DIRECT, so shows its true identity
		      */
	bool ranged; /* it is large and not cached, and is read in blocks from the agent */
	atomic_bool stays_ranged; /* the cache's copy has proved to be of no use */
	struct miss_block block;
	_Atomic uint64_t marks_seen;
	_Atomic time_t checked_at; /* by sys_coarse_seconds(), if it is live; otherwise 0 */

	int first_fd;
	_Atomic enum file_placeholder placeholder;
	atomic_bool is_lock_file;     /* see database.h */
	bool duplicated;	      /* guarded by the lock */
	struct cs_private_fd lock_fd; /* a descriptor to take the program's locks on */
	atomic_bool lock_is_local;    /* it is on a run-time file, and not on the source's */
	atomic_bool has_range_lock;
	atomic_int flock_kind;
	struct cache_lock *dirty_lock; /* see cs_dirty_set_lock() */
	uint64_t name_hash;	       /* of a writer, as dirty_marks_hash_name() gave it */
	atomic_bool
		is_mapped; /* a writer whose hold is never released, since a mapping outlasts it */
	char *long_path;
	char short_path[192];
};

/* Copies the version, if any, and takes a reference on its catalog. NULL if there is no memory. */
struct file *file_create(enum file_state state, const struct version *version, int flags);
/* Accepts NULL. */
void file_put(struct file *file);

/* Enters a new file under `fd`, and returns that. On failure both are closed. */
int file_install(struct file *file, int fd);
/* The same, under a new placeholder. */
int file_install_virtual(struct file *file, bool close_on_exec);

/*
 * The descriptor table's cell for a number that the program has named, or 0 if the call is the
 * kernel's to answer. In that case the number is made safe to pass on: a placeholder that waits in
 * the fd cache is closed, so that the kernel refuses it, and a vfork child gets a real file.
 */
static inline uintptr_t file_peek(int fd)
{
	const uintptr_t value = fd_table_read(fd);

	if (!value || critical_is_inside())
		return 0;
	if (critical_in_vfork_child())
		inherit_in_vfork_child(fd);
	else if (fd_table_is_cached(value))
		fd_cache_close(fd);
	else
		return value;
	return 0;
}

/* The file under `fd` with a reference, or NULL. */
struct file *file_get(int fd);
/* The same in a vfork child, where it gives the file that the parent has under that number. */
struct file *file_get_from_parent(int fd);
/* Takes the file under `fd` out of the table, and returns the table's reference, or NULL. */
struct file *file_remove(int fd);

static inline _Atomic uint64_t *file_offset(struct file *file)
{
	struct mailbox_cell *cell = file->shared;

	return cell ? &cell->offset : &file->offset;
}

/* Whether a held file's offset has gone to a real descriptor, here or in another process. */
static inline bool file_offset_has_moved(struct file *file)
{
	return file->state == FILE_VIRTUAL && (*file_offset(file) & FILE_OFFSET_MOVED);
}

static inline bool file_is_dir(const struct file *file)
{
	return S_ISDIR(file->version.entry.mode);
}

/* Whether the index still speaks for it. Accepts NULL. */
static inline bool file_is_served(const struct file *file)
{
	return file && file->state <= FILE_SOURCE;
}

/*
 * A mapped or pinned dataset gives the listed version or ESTALE, however long a miss has been
 * open.
 */
static inline bool file_needs_checking(const struct file *file)
{
	return file && file->state == FILE_SOURCE && !dataset_shows_changes(file->version.dataset);
}

/* Whether its bytes come from the cache, or through it. Accepts NULL. */
static inline bool file_is_cached(const struct file *file)
{
	return file && file->state <= FILE_LOCAL;
}

/* Whether it is a live file that is read from the cache. Accepts NULL. */
static inline bool file_is_cached_live(const struct file *file)
{
	return file_is_cached(file) && file->checked_at;
}

/* Whether only the shim can read it. On one opened with O_PATH, the placeholder fails rightly. */
static inline bool file_is_virtual(const struct file *file)
{
	return file && file->state == FILE_VIRTUAL && !(file->flags & O_PATH);
}

#endif
