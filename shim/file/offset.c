/*
 * Reads and moves an open file's offset. The shim keeps the offset of a virtual descriptor, in an
 * atomic word that threads and forked processes share. The kernel keeps that of any other.
 */
#include "shim/file/offset.h"

#include <unistd.h>

#include "shim/file/materialize.h"

/* Returns the offset that lseek would move to in a file of `size` bytes, which has no holes. */
static long seek_target(uint64_t size, uint64_t current, off_t offset, int whence)
{
	const uint64_t origins[] = { [SEEK_SET] = 0, [SEEK_CUR] = current, [SEEK_END] = size };
	long target;

	if (whence == SEEK_DATA || whence == SEEK_HOLE) {
		if ((uint64_t)offset >= size)
			return -ENXIO;
		return whence == SEEK_DATA ? offset : (long)size;
	}
	if (whence < SEEK_SET || whence > SEEK_END ||
	    __builtin_add_overflow(origins[whence], offset, &target))
		return -EINVAL;
	return target < 0 ? -EINVAL : target;
}

/* Returns SHIM_RETRY if the offset has moved elsewhere, since the file may then be materialized. */
static long seek_virtual(struct file *file, off_t offset, int whence)
{
	_Atomic uint64_t *position = file_offset(file);
	uint64_t current = *position;
	long target;

	do {
		if (current & FILE_OFFSET_MOVED) {
			const int rc = materialize_if_moved(file);

			return rc < 0 ? rc : SHIM_RETRY;
		}
		target = seek_target(file->listed.entry.size, current, offset, whence);
		if (target < 0)
			return target;
	} while (!atomic_compare_exchange_strong(position, &current, target));
	return target;
}

long offset_seek(struct file *file, off_t offset, int whence)
{
	while (file_is_virtual(file)) {
		const long rc = seek_virtual(file, offset, whence);

		if (rc != SHIM_RETRY)
			return rc;
	}
	return SHIM_PASS;
}

/* A damaged copy may have lost an extent or its end, and no checksum covers the kernel's answer. */
long offset_seek_large(const struct file *file, int fd, off_t offset, int whence)
{
	long target;

	if (whence != SEEK_END && whence != SEEK_DATA && whence != SEEK_HOLE)
		return SHIM_PASS;
	target = seek_target(file->listed.entry.size, 0, offset, whence);
	return target < 0 ? target : SYS(lseek, fd, target, SEEK_SET);
}

long offset_tell(struct file *file, int fd)
{
	const long offset = file_is_dir(file) ? SHIM_PASS : offset_seek(file, 0, SEEK_CUR);

	return offset == SHIM_PASS ? SYS(lseek, fd, 0, SEEK_CUR) : offset;
}

void offset_skip(struct file *file, int fd, long length)
{
	if (offset_seek(file, length, SEEK_CUR) == SHIM_PASS)
		SYS(lseek, fd, length, SEEK_CUR);
}
