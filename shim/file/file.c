#include "shim/file/file.h"

#include <string.h>

#include "cachestore/host/base/refcount.h"
#include "shim/base/slab.h"

static bool copy_version(struct file *file, const struct version *version)
{
	size_t size = strlen(version->path) + 1;
	char *path = file->short_path;

	if (size > sizeof(file->short_path))
		path = file->long_path = slab_get_text();
	if (!path)
		return false;
	file->version = *version;
	file->version.path = memcpy(path, version->path, size);
	catalog_dup(version->catalog_ref);
	return true;
}

struct file *file_create(enum file_state state, const struct version *version, int flags)
{
	struct file *file = slab_get(SLAB_FILE, sizeof(*file));
	const size_t from = offsetof(struct file, state);

	if (!file)
		return NULL;
	/* All but the count, which a thread that lost a race for the last occupant may read. */
	memset((char *)file + from, 0, offsetof(struct file, short_path) - from);
	atomic_init(&file->state, state);
	atomic_init(&file->flags, flags);
	if (version && !copy_version(file, version)) {
		slab_put(SLAB_FILE, file);
		return NULL;
	}
	atomic_store_explicit(&file->refs, 1, memory_order_release);
	return file;
}

void file_put(struct file *file)
{
	if (!file || --file->refs > 0)
		return;
	if (file->lock_fd.fd || file->block.descriptor.fd || file->mailbox) {
		critical_lock();
		private_fd_close(&file->lock_fd);
		private_fd_close(&file->block.descriptor);
		mailbox_put(file->mailbox);
		critical_unlock();
	}
	if (!file->is_mapped)
		cache_lock_release(file->dirty_lock);
	cs_pack_put(&packs_cache, file->pack);
	catalog_put(file->version.catalog_ref);
	slab_put_text(file->long_path);
	slab_put(SLAB_FILE, file);
}

int file_install(struct file *file, int fd)
{
	fd_table_cell *cell = file && fd >= 0 ? fd_table_ensure(fd, false) : NULL;

	if (!cell) {
		if (fd >= 0)
			SYS(close, fd);
		file_put(file);
		return fd < 0 ? fd : -ENOMEM;
	}
	file->first_fd = fd;
	/* Something is there only if the number was closed behind our back. */
	file_put(file_remove(fd));
	atomic_store_explicit(cell, (uintptr_t)file, memory_order_release);
	return fd;
}

int file_install_virtual(struct file *file, bool close_on_exec)
{
	atomic_store_explicit(&file->placeholder,
			      close_on_exec ? PLACEHOLDER_CLOEXEC : PLACEHOLDER_PLAIN,
			      memory_order_relaxed);
	return file_install(file, fd_cache_get(close_on_exec));
}

static inline struct file *get_file(int fd, uintptr_t (*peek)(int fd))
{
	for (uintptr_t value; (value = peek(fd) & ~(uintptr_t)FD_TABLE_BUSY);) {
		struct file *file = (struct file *)value;

		if (value & FD_TABLE_PRIVATE)
			break;
		if (!cs_try_ref(&file->refs))
			continue;
		if ((peek(fd) & ~(uintptr_t)FD_TABLE_BUSY) == value)
			return file;
		file_put(file);
	}
	return NULL;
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

	for (uintptr_t value; cell && (value = *cell) && !(value & FD_TABLE_PRIVATE);) {
		/* If the number were closed now, the replacement could land on its next owner. */
		if (value & FD_TABLE_BUSY)
			critical_wait();
		else if (atomic_compare_exchange_strong(cell, &value, 0))
			return (struct file *)value;
	}
	return NULL;
}
