/*
 * Creates and frees open files, and enters them in the descriptor table.
 *
 * Any call may come from a signal handler, so a file is found without a lock. That is safe because
 * files come from a slab, whose memory is never unmapped or used for another type. A thread may
 * therefore try to take a reference through a pointer that has just gone stale. It fails if the
 * count is 0, and otherwise reads the table again to see whether it got the right file.
 */
#include "shim/file/file.h"

#include <string.h>

#include "cachestore/host/base/refcount.h"
#include "shim/base/slab.h"

/* Gives the file its own copy of the listed path. Returns false if there is no memory. */
static bool copy_listed_file(struct file *file, const struct listed_file *listed)
{
	const size_t size = strlen(listed->path) + 1;
	char *path = file->short_path;

	if (size > sizeof(file->short_path)) {
		path = slab_get_text();
		if (!path)
			return false;
		file->long_path = path;
	}
	file->listed = *listed;
	file->listed.path = memcpy(path, listed->path, size);
	catalog_dup(listed->catalog_ref);
	return true;
}

struct file *file_create(enum file_state state, const struct listed_file *listed, int flags)
{
	struct file *file = slab_get(SLAB_FILE, sizeof(*file));
	const size_t from = offsetof(struct file, state);

	if (!file)
		return NULL;
	/*
	 * The reference count is left alone, because a thread with a stale pointer to the previous
	 * file in this memory may be reading it. It stays 0 until the file is ready.
	 */
	memset((char *)file + from, 0, offsetof(struct file, short_path) - from);
	atomic_init(&file->state, state);
	atomic_init(&file->flags, flags);
	if (listed && !copy_listed_file(file, listed)) {
		slab_put(SLAB_FILE, file);
		return NULL;
	}
	atomic_store_explicit(&file->refs, 1, memory_order_release);
	return file;
}

void file_put(struct file *file)
{
	if (!file)
		return;
	if (--file->refs > 0)
		return;
	/* Most files have none of these, and are freed without the lock. */
	if (file_has_lock_fd(file) || file->kept_range.descriptor.fd || file->mailbox) {
		critical_lock();
		private_fd_close(&file->lock_fd);
		private_fd_close(&file->kept_range.descriptor);
		mailbox_put(file->mailbox);
		critical_unlock();
	}
	if (file->is_damaged) {
		critical_lock();
		private_fd_close(&file->source_fd);
		private_fd_close(&file->kept_range.descriptor);
		critical_unlock();
	}
	if (!file->is_mapped)
		cache_lock_release(file->dirty_lock);
	packed_close(&file->packed);
	large_file_close(&file->large, &file->listed);
	catalog_put(file->listed.catalog_ref);
	slab_put_text(file->long_path);
	slab_put(SLAB_FILE, file);
}

int file_install(struct file *file, int fd)
{
	fd_table_cell *cell;

	if (fd < 0) {
		file_put(file);
		return fd;
	}
	cell = file ? fd_table_ensure(fd, false) : NULL;
	if (!cell) {
		SYS(close, fd);
		file_put(file);
		return -ENOMEM;
	}
	file->first_fd = fd;
	/* The cell has an old file only if its descriptor was closed without the shim seeing it. */
	file_put(file_remove(fd));
	atomic_store_explicit(cell, (uintptr_t)file, memory_order_release);
	return fd;
}

int file_install_virtual(struct file *file, bool close_on_exec)
{
	const enum file_placeholder kind = close_on_exec ? PLACEHOLDER_CLOEXEC : PLACEHOLDER_PLAIN;

	atomic_store_explicit(&file->placeholder, kind, memory_order_relaxed);
	return file_install(file, fd_cache_get(close_on_exec));
}

/* A file can be used while its descriptor is being replaced. Only its removal has to wait. */
static uintptr_t without_busy(uintptr_t value)
{
	return value & ~(uintptr_t)FD_TABLE_BUSY;
}

/* Takes a reference on the file under `fd`. `peek` reads the descriptor's cell. */
static inline struct file *get_file(int fd, uintptr_t (*peek)(int fd))
{
	for (;;) {
		const uintptr_t value = without_busy(peek(fd));
		struct file *file = (struct file *)value;

		if (!value || (value & FD_TABLE_PRIVATE))
			return NULL;
		if (!cs_try_ref(&file->refs))
			continue;
		/* The file may have been closed, and its memory reused, since the cell was read. */
		if (without_busy(peek(fd)) == value)
			return file;
		file_put(file);
	}
}

struct file *file_get(int fd)
{
	return get_file(fd, file_peek);
}

struct file *file_get_from_parent(int fd)
{
	return get_file(fd, fd_table_read);
}

struct file *file_remove(int fd)
{
	fd_table_cell *cell = fd_table_find(fd);

	if (!cell)
		return NULL;
	for (;;) {
		uintptr_t value = *cell;

		if (!value || (value & FD_TABLE_PRIVATE))
			return NULL;
		/*
		 * A busy cell means that another thread is about to dup3 a real file onto this
		 * number. If our caller closed the number first, the program could open something
		 * else under it, which that dup3 would then replace.
		 */
		if (value & FD_TABLE_BUSY)
			critical_wait();
		else if (atomic_compare_exchange_strong(cell, &value, 0))
			return (struct file *)value;
	}
}
