#include "shim/ops/sendfile.h"

#include <sys/param.h>
#include <sys/sendfile.h>
#include <unistd.h>

#include "shim/base/real.h"
#include "shim/base/slab.h"
#include "shim/file/materialize.h"
#include "shim/file/offset.h"
#include "shim/file/refresh.h"
#include "shim/ops/read.h"

/* The other end of a call that has the kernel move bytes. */
struct destination {
	enum {
		BY_SENDFILE,
		BY_COPY_RANGE,
		BY_SPLICE
	} call;
	int to;
	off_t *to_at;
	unsigned flags;
	bool served;
};

/* What copy_file_range would do if our copy were on the file system that the program thinks. */
static long copy_through_buffer(const struct destination *destination, int from, off_t *at,
				size_t length)
{
	const off_t start = at ? *at : SYS(lseek, from, 0, SEEK_CUR);
	long done = 0, n;
	char *buffer;

	if (start < 0)
		return (uint64_t)start + length < (uint64_t)start ? -EOVERFLOW : -EINVAL;
	buffer = slab_get_text();
	n = buffer ? 0 : -ENOMEM;
	for (; buffer && (size_t)done < length; done += n) {
		n = SYS(pread64, from, buffer, MIN(length - done, SLAB_TEXT_SIZE), start + done);
		if (n > 0)
			n = destination->to_at ? SYS(pwrite64, destination->to, buffer, n,
						     *destination->to_at + done)
					       : SYS(write, destination->to, buffer, n);
		if (n <= 0)
			break;
	}
	slab_put_text(buffer);
	if (destination->to_at)
		*destination->to_at += done;
	if (at)
		*at += done;
	else
		SYS(lseek, from, done, SEEK_CUR);
	return done ? done : n;
}

static long copy_in_kernel(const struct destination *destination, int from, off_t *at,
			   size_t length)
{
	long n;

	if (destination->call == BY_SENDFILE)
		return FORWARD(sendfile, destination->to, from, at, length);
	if (destination->call == BY_SPLICE)
		return FORWARD(splice, from, at, destination->to, destination->to_at, length,
			       destination->flags);
	n = FORWARD(copy_file_range, from, at, destination->to, destination->to_at, length,
		    destination->flags);
	return n == -EXDEV && destination->served
		       ? copy_through_buffer(destination, from, at, length)
		       : n;
}

/*
 * Returns a descriptor that has the file's bytes from `offset` on at *from, and `length` of
 * them.
 */
static int open_bytes(const struct file *file, uint64_t offset, off_t *from, size_t *length)
{
	struct miss_range range;
	int fd;

	*length = read_clip(file, offset, *length);
	if (!file->ranged) {
		*from = (off_t)(file->pack_offset + MIN(offset, file->version.entry.size));
		/*
		 * A duplicate, since the call may block and what it has sent cannot be taken
		 * back.
		 */
		return private_fd_duplicate(&file->pack->descriptor, true);
	}
	fd = miss_open_range(&file->version, offset, &range);
	*from = (off_t)(offset - range.offset);
	*length = MIN(*length, range.length - *from);
	return fd;
}

static long copy_virtual(const struct destination *destination, struct file *file, int fd,
			 off_t *at, size_t length)
{
	const uint64_t offset = at ? (uint64_t)*at : *file_offset(file);
	off_t from;
	int bytes;
	long n;

	/* On a real descriptor, the kernel gives the errors of the odd cases. */
	if ((!file->pack && !file->ranged) || (offset & FILE_OFFSET_MOVED))
		return materialize_fd(fd) ?: SHIM_PASS;
	if (materialize_from_cache(file))
		return SHIM_PASS;
	if (file->ranged && read_clip(file, offset, length) == 0)
		return 0;
	bytes = open_bytes(file, offset, &from, &length);
	if (bytes < 0)
		return bytes == -EMFILE ? -ENOMEM : bytes == -ESTALE ? bytes : -EIO;
	n = copy_in_kernel(destination, bytes, &from, length);
	SYS(close, bytes);

	if (n == 0 && length > 0)
		return materialize_recover(file, -EBADMSG) ?: SHIM_PASS;
	if (n > 0 && at)
		*at += n;
	else if (n > 0)
		offset_skip(file, fd, n); /* the bytes are gone, wherever the offset is by now */
	return n;
}

static long copy_from(struct destination *destination, int fd, off_t *at, size_t length)
{
	struct file *file = refresh_get(fd);
	long n = SHIM_PASS;

	destination->served = file_is_served(file);
	if (file_is_virtual(file))
		n = copy_virtual(destination, file, fd, at, length);
	if (n == SHIM_PASS)
		n = copy_in_kernel(destination, fd, at, length);
	n = read_check_source(file, fd, n);
	file_put(file);
	return n;
}

long sendfile_copy(int to, int from, off_t *at, size_t length)
{
	return copy_from(&(struct destination){ BY_SENDFILE, to }, from, at, length);
}

long sendfile_copy_range(int from, off_t *at, int to, off_t *to_at, size_t length, unsigned flags)
{
	return copy_from(&(struct destination){ BY_COPY_RANGE, to, to_at, flags }, from, at,
			 length);
}

long sendfile_splice(int from, off_t *at, int to, off_t *to_at, size_t length, unsigned flags)
{
	return copy_from(&(struct destination){ BY_SPLICE, to, to_at, flags }, from, at, length);
}
