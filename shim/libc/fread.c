/*
 * Makes a long fread() on one of our streams as fast as on a real file.
 *
 * From a real file, glibc reads a long stretch straight into the caller's memory, in one call. From
 * a cookie stream (see stdio.h) it reads one buffer at a time, and copies each. So for a long read,
 * these wrappers bypass the stream's buffer themselves.
 */
#include <pthread.h>
#include <sys/param.h>
#include <unistd.h>

#include "shim/libc/libc.h"
#include "shim/libc/stdio.h"

/* When optimizing, glibc's header defines this name as a macro. */
#undef fread_unlocked

static size_t buffered_length(const FILE *stream)
{
	return stream->_IO_read_end - stream->_IO_read_ptr;
}

/* Whether a read needs at least a whole buffer more than the stream has, and may bypass glibc. */
static bool is_long_read(FILE *stream, size_t size, size_t count)
{
	size_t length;

	if (size == 0 || __builtin_mul_overflow(size, count, &length))
		return false;
	if (length < buffered_length(stream) + BUFSIZ)
		return false;
	/* A stream that has characters from ungetc(), or is at its end, is left to glibc. */
	return !stream->_IO_save_base && !feof_unlocked(stream);
}

/*
 * Empties the stream's buffer, and reads the rest from its descriptor. That cannot confuse glibc
 * about the position, since it asks a cookie stream for the position each time it needs it.
 */
static size_t read_past_buffer(char *data, size_t length, FILE *stream)
{
	size_t done = REAL(fread_unlocked)(data, 1, buffered_length(stream), stream);

	while (done < length) {
		const ssize_t n = read(stream->_fileno, data + done, length - done);

		if (n <= 0) {
			stream->_flags |= n == 0 ? _IO_EOF_SEEN : _IO_ERR_SEEN;
			break;
		}
		done += n;
	}
	return done;
}

SHIM_EXPORT size_t fread_unlocked(void *data, size_t size, size_t count, FILE *stream)
{
	if (stdio_is_ours(stream) && is_long_read(stream, size, count))
		return read_past_buffer(data, size * count, stream) / size;
	return REAL(fread_unlocked)(data, size, count, stream);
}

SHIM_EXPORT size_t fread(void *data, size_t size, size_t count, FILE *stream)
{
	int cancel_state;

	if (size * count < BUFSIZ || !stdio_is_ours(stream))
		return REAL(fread)(data, size, count, stream);
	/* A thread that was cancelled here would leave the stream locked. */
	pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
	flockfile(stream);
	count = fread_unlocked(data, size, count, stream);
	funlockfile(stream);
	pthread_setcancelstate(cancel_state, NULL);
	return count;
}

/*
 * Aborts if `count` items of `size` bytes do not fit. It divides, since a product could overflow.
 */
static void check_items_fit(size_t size, size_t count, size_t available)
{
	if (size > 0)
		libc_check_size(count, available / size);
}

SHIM_EXPORT size_t __fread_chk(void *data, size_t available, size_t size, size_t count,
			       FILE *stream)
{
	check_items_fit(size, count, available);
	return fread(data, size, count, stream);
}

SHIM_EXPORT size_t __fread_unlocked_chk(void *data, size_t available, size_t size, size_t count,
					FILE *stream)
{
	check_items_fit(size, count, available);
	return fread_unlocked(data, size, count, stream);
}
