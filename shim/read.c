#include "shim/read.h"

#include <limits.h>
#include <sys/param.h>
#include <sys/sendfile.h>
#include <unistd.h>

#include "shim/backing.h"
#include "shim/dir.h"
#include "shim/fd.h"
#include "shim/open.h"
#include "shim/real.h"

static size_t clip(const struct file *file, uint64_t offset, size_t length)
{
	const uint64_t size = file->version.entry.size;

	return offset < size ? MIN(length, size - offset) : 0;
}

static long total_length(const struct iovec *parts, int count)
{
	size_t total = 0;

	if (count < 0 || count > IOV_MAX)
		return -EINVAL;
	if (count > 0 && !parts)
		return -EFAULT;
	for (int i = 0; i < count; i++) {
		total += parts[i].iov_len;
		if (parts[i].iov_len > SSIZE_MAX || total > SSIZE_MAX)
			return -EINVAL;
	}
	return (long)total;
}

static long read_parts(const struct file *file, const struct iovec *parts, int count,
		       uint64_t offset)
{
	long done = 0;

	for (int i = 0; i < count; i++) {
		size_t length = clip(file, offset + done, parts[i].iov_len);
		int rc = pack_read(file->pack, parts[i].iov_base, length,
				   file->pack_offset + offset + done);

		if (rc < 0)
			return rc == -EFAULT && done > 0 ? done : rc;
		done += (long)length;
	}
	return done;
}

/* The offset advances only if nobody else moved it during the read. Otherwise we read again. */
static long read_held(struct file *file, const struct iovec *parts, int count, const off_t *at)
{
	const long total = at && *at < 0 ? -EINVAL : total_length(parts, count);
	uint64_t offset = at ? (uint64_t)*at : file->offset;
	long n;

	if (total < 0)
		return total;
	if (file_is_dir(file))
		return count != 1 && total == 0 ? 0 : -EISDIR;
	do {
		if (offset & FILE_OFFSET_MOVED)
			return SHIM_RETRY;
		if ((uint64_t)total > INT64_MAX - offset)
			return -EINVAL;
		n = read_parts(file, parts, count, offset);
	} while (n > 0 && !at &&
		 !atomic_compare_exchange_strong(&file->offset, &offset, offset + n));

	if (n >= 0 || n == -EFAULT)
		return n;
	return backing_recover(file, (int)n) ?: SHIM_RETRY;
}

static bool needs_checking(const struct file *file)
{
	return file && file->state == FILE_SOURCE && !file->version.mount->in_place;
}

/* A mapped dataset gives the listed version or ESTALE, however long the file has been open. */
static long check_source(const struct file *file, int fd, long result)
{
	const struct cs_entry *entry = &file->version.entry;
	struct stat st;

	if (result < 0)
		return result;
	if (sys_fstat(fd, &st) < 0 || (uint64_t)st.st_size != entry->size ||
	    st.st_mtim.tv_sec != entry->mtime.tv_sec || st.st_mtim.tv_nsec != entry->mtime.tv_nsec)
		return -ESTALE;
	return result;
}

static long read_file(struct file *file, int fd, const struct iovec *parts, int count,
		      const off_t *at)
{
	while (file_is_held(file)) {
		long n = read_held(file, parts, count, at);

		if (n != SHIM_RETRY)
			return n;
		guard_wait();
	}
	if (!needs_checking(file))
		return SHIM_PASS;
	return check_source(file, fd,
			    at ? SYS(preadv, fd, parts, count, *at, 0)
			       : SYS(readv, fd, parts, count));
}

long read_vector(int fd, const struct iovec *parts, int count, const off_t *at)
{
	const uintptr_t value = table_peek(fd);
	struct file *file;
	long n;

	if (!value || (value & TABLE_OWN))
		return value ? -EBADF : SHIM_PASS;
	open_test_cancel();
	file = backing_get(fd);
	n = read_file(file, fd, parts, count, at);
	file_put(file);
	return n;
}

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

static long seek_held(struct file *file, off_t offset, int whence)
{
	uint64_t current = file->offset;
	long target;

	do {
		if (current & FILE_OFFSET_MOVED) {
			guard_wait();
			return SHIM_PASS;
		}
		target = seek_target(file->version.entry.size, current, offset, whence);
	} while (target >= 0 && !atomic_compare_exchange_strong(&file->offset, &current, target));
	return target;
}

long read_seek(int fd, off_t offset, int whence)
{
	struct file *file = backing_get(fd);
	long rc = SHIM_PASS;

	if (file && file_is_dir(file) && !(file->flags & O_PATH))
		rc = dir_seek(file, offset, whence);
	else if (file_is_held(file))
		rc = seek_held(file, offset, whence);
	file_put(file);
	return rc;
}

long read_advise(int fd, off_t length, int advice)
{
	const bool valid =
		length >= 0 && advice >= POSIX_FADV_NORMAL && advice <= POSIX_FADV_NOREUSE;

	return fd_answer(fd, valid ? 0 : -EINVAL);
}

/* The other end of a call that has the kernel move bytes. */
struct transfer {
	enum {
		BY_SENDFILE,
		BY_COPY_RANGE,
		BY_SPLICE
	} call;
	int to;
	off_t *to_at;
	unsigned flags;
};

static long move(const struct transfer *t, int from, off_t *at, size_t length)
{
	if (t->call == BY_SENDFILE)
		return FORWARD(sendfile, t->to, from, at, length);
	if (t->call == BY_SPLICE)
		return FORWARD(splice, from, at, t->to, t->to_at, length, t->flags);
	return FORWARD(copy_file_range, from, at, t->to, t->to_at, length, t->flags);
}

/* The bytes are gone by now, so the offset advances whatever has happened to it meanwhile. */
static void advance(struct file *file, int fd, long n)
{
	uint64_t offset = file->offset;

	while (!(offset & FILE_OFFSET_MOVED))
		if (atomic_compare_exchange_strong(&file->offset, &offset, offset + n))
			return;
	guard_wait();
	SYS(lseek, fd, n, SEEK_CUR);
}

static long move_held(const struct transfer *transfer, struct file *file, int fd, off_t *at,
		      size_t length)
{
	const uint64_t offset = at ? (uint64_t)*at : file->offset;
	off_t from = (off_t)(file->pack_offset + MIN(offset, file->version.entry.size));
	int pack;
	long n;

	/* On a real descriptor, the kernel gives the errors of the odd cases. */
	if (!file->pack || (offset & FILE_OFFSET_MOVED))
		return backing_escape(fd) ?: SHIM_PASS;
	/* A duplicate, since the call may block and what it has sent cannot be taken back. */
	pack = own_duplicate(&file->pack->own, true);
	if (pack < 0)
		return pack == -EMFILE ? -ENOMEM : -EIO;
	length = clip(file, offset, length);
	n = move(transfer, pack, &from, length);
	SYS(close, pack);

	if (n == 0 && length > 0)
		return backing_recover(file, -EBADMSG) ?: SHIM_PASS;
	if (n > 0 && at)
		*at += n;
	else if (n > 0)
		advance(file, fd, n);
	return n;
}

static long transfer_from(const struct transfer *transfer, int fd, off_t *at, size_t length)
{
	struct file *file = backing_get(fd);
	long n = file_is_held(file) ? move_held(transfer, file, fd, at, length) : SHIM_PASS;

	if (n == SHIM_PASS)
		n = move(transfer, fd, at, length);
	if (needs_checking(file))
		n = check_source(file, fd, n);
	file_put(file);
	return n;
}

long read_sendfile(int to, int from, off_t *at, size_t length)
{
	return transfer_from(&(struct transfer){ BY_SENDFILE, to }, from, at, length);
}

long read_copy_range(int from, off_t *at, int to, off_t *to_at, size_t length, unsigned flags)
{
	return transfer_from(&(struct transfer){ BY_COPY_RANGE, to, to_at, flags }, from, at,
			     length);
}

long read_splice(int from, off_t *at, int to, off_t *to_at, size_t length, unsigned flags)
{
	return transfer_from(&(struct transfer){ BY_SPLICE, to, to_at, flags }, from, at, length);
}
