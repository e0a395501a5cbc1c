/* glibc reads a long stretch of a real file in one call, but of a cookie's a buffer at a time. */
#include <pthread.h>
#include <sys/param.h>
#include <unistd.h>

#include "shim/libc/libc.h"
#include "shim/libc/stdio.h"

#undef fread_unlocked

static size_t buffered(const FILE *stream)
{
	return stream->_IO_read_end - stream->_IO_read_ptr;
}

/* With characters pushed back, or at its end, a stream is left to glibc. */
static bool is_long_read(FILE *stream, size_t size, size_t count)
{
	size_t length;

	return size > 0 && !__builtin_mul_overflow(size, count, &length) &&
	       length >= buffered(stream) + BUFSIZ && !stream->_IO_save_base &&
	       !feof_unlocked(stream);
}

/* A cookie stream asks for its position whenever it needs it, so it cannot lose its place. */
static size_t read_past_buffer(char *data, size_t length, FILE *stream)
{
	size_t done = REAL(fread_unlocked)(data, 1, buffered(stream), stream);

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

SHIM_EXPORT size_t __fread_chk(void *data, size_t available, size_t size, size_t count,
			       FILE *stream)
{
	libc_check_size(count, size ? available / size : count);
	return fread(data, size, count, stream);
}

SHIM_EXPORT size_t __fread_unlocked_chk(void *data, size_t available, size_t size, size_t count,
					FILE *stream)
{
	libc_check_size(count, size ? available / size : count);
	return fread_unlocked(data, size, count, stream);
}
