#include "shim/libc/stdio.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "shim/file/materialize.h"
#include "shim/file/refresh.h"
#include "shim/libc/libc.h"
#include "shim/ops/fd.h"
#include "shim/ops/open.h"

/* What fopen records for "e", and freopen goes by. */
#define GLIBC_STREAM_CLOEXEC 64

/* A stream that was made real borrows the wide-character state of an idle one. */
struct loan {
	struct loan *next;
	FILE *borrower, *lender;
};

static struct loan *_Atomic loans; /* changed with the lock */
static const void *_Atomic cookie_methods;

/* In glibc's ABI, every FILE is followed by a pointer to its methods. */
static const void **methods_of(FILE *stream)
{
	return (const void **)(stream + 1);
}

/* Any other cookie stream has a negative descriptor. */
bool stdio_is_ours(FILE *stream)
{
	return stream && stream->_fileno >= 0 && *methods_of(stream) == cookie_methods;
}

static ssize_t cookie_read(void *fd, char *data, size_t length)
{
	return read((int)(long)fd, data, length);
}

static int cookie_seek(void *fd, off_t *offset, int whence)
{
	*offset = lseek((int)(long)fd, *offset, whence);
	return *offset < 0 ? -1 : 0;
}

static int cookie_close(void *fd)
{
	return close((int)(long)fd);
}

/* Whether reads of `fd` must come to us: it is held, or may turn out to be stale. */
static bool needs_cookie(int fd)
{
	struct file *file = refresh_get(fd);
	bool needed = (file && file->state == FILE_VIRTUAL) || file_needs_checking(file);

	file_put(file);
	return needed;
}

static FILE *open_stream(int fd, const char *mode)
{
	const cookie_io_functions_t functions = { cookie_read, NULL, cookie_seek, cookie_close };
	FILE *stream;

	if (!needs_cookie(fd))
		return REAL(fdopen)(fd, mode);
	if (*mode != 'r' || strchr(mode, '+'))
		return shim_return_pointer(-EINVAL);
	stream = fopencookie((void *)(long)fd, "r", functions);
	if (stream) {
		/* C++ streams and numpy take the descriptor from the stream, and use it. */
		stream->_fileno = fd;
		cookie_methods = *methods_of(stream);
	}
	return stream;
}

FILE *stdio_make_real(FILE *stream)
{
	struct loan *loan = stdio_is_ours(stream) ? malloc(sizeof(*loan)) : NULL;

	if (!loan)
		return stream;
	flockfile(stream);
	materialize_fd(stream->_fileno);
	loan->lender = stdio_is_ours(stream) ? REAL(fdopen)(stream->_fileno, "r") : NULL;
	if (loan->lender) {
		loan->borrower = stream;
		loan->lender->_fileno = -1;
		stream->_wide_data = loan->lender->_wide_data;
		stream->_mode = 0;
		*methods_of(stream) = *methods_of(loan->lender);
		critical_lock();
		loan->next = loans;
		loans = loan;
		critical_unlock();
	} else {
		free(loan);
	}
	funlockfile(stream);
	return stream;
}

static struct loan *take_loan(FILE *borrower)
{
	struct loan *loan, *before = NULL;

	if (!loans)
		return NULL;
	critical_lock();
	for (loan = loans; loan && loan->borrower != borrower; loan = loan->next)
		before = loan;
	if (loan && before)
		before->next = loan->next;
	else if (loan)
		loans = loan->next;
	critical_unlock();
	return loan;
}

/* glibc is about to close or replace the stream's descriptor without telling us. */
static struct file *forget_descriptor(FILE *stream)
{
	if (!stream || stdio_is_ours(stream) || !file_peek(fd_cache_note_closing(stream->_fileno)))
		return NULL;
	return file_remove(stream->_fileno);
}

SHIM_EXPORT int fclose(FILE *stream)
{
	struct file *file = forget_descriptor(stream);
	struct loan *loan = take_loan(stream);
	int rc = REAL(fclose)(stream);

	file_put(file);
	if (loan) {
		(void)SHIM_RESULT(REAL(fclose)(loan->lender));
		free(loan);
	}
	return rc;
}

/* -1 for a mode that glibc will refuse. */
static int flags_of(const char *mode)
{
	const size_t length = strcspn(mode, ",");
	int flags = *mode == 'w' ? O_CREAT | O_TRUNC : *mode == 'a' ? O_CREAT | O_APPEND : 0;

	if (*mode != 'r' && flags == 0)
		return -1;
	flags |= memchr(mode, '+', length) ? O_RDWR : *mode == 'r' ? O_RDONLY : O_WRONLY;
	return flags | (memchr(mode, 'x', length) ? O_EXCL : 0) |
	       (memchr(mode, 'e', length) ? O_CLOEXEC : 0);
}

/* With a NULL `stream` this is fopen, and else freopen. */
static long open_by_kernel(const char *path, const char *mode, FILE *stream)
{
	return SHIM_POINTER_RESULT(stream ? REAL(freopen)(path, mode, stream)
					  : REAL(fopen)(path, mode));
}

static long open_forwarded(struct route *route, const char *mode, FILE *stream)
{
	long rc = open_by_kernel(route->path, mode, stream);

	if (rc > 0)
		route_keep_dirty_lock(route, ((FILE *)rc)->_fileno);
	return rc;
}

/* For what only glibc can set up: it opens a real descriptor's name under /proc. */
static long open_through_proc(struct lookup *lookup, const char *mode, FILE *stream)
{
	char path[SYS_FD_PATH_MAX];
	int fd = open_served_for_kernel(lookup, O_RDONLY);
	struct file *file;
	long rc;

	if (fd < 0)
		return fd;
	/* fopen must get the lowest free number, which this has now. */
	fd = fd_move_up(fd);
	rc = open_by_kernel(sys_fd_path(path, fd), mode, stream);
	file = file_remove(fd);
	SYS(close, fd_cache_note_closing(fd));
	if (rc > 0 && file)
		file_install(file, ((FILE *)rc)->_fileno);
	else
		file_put(file);
	return rc;
}

static long open_served_stream(struct lookup *lookup, const char *mode, FILE *stream)
{
	long rc;
	int fd;

	if (stream || strstr(mode, ",ccs="))
		return open_through_proc(lookup, mode, stream);
	fd = open_served(lookup, flags_of(mode));
	if (fd < 0)
		return fd;
	rc = SHIM_POINTER_RESULT(open_stream(fd, mode));
	if (rc < 0)
		close(fd);
	else if (flags_of(mode) & O_CLOEXEC)
		((FILE *)rc)->_flags2 |= GLIBC_STREAM_CLOEXEC;
	return rc;
}

static long open_path(const char *path, const char *mode, FILE *stream)
{
	const int flags = flags_of(mode);
	struct route route = open_route("fopen", AT_FDCWD, flags < 0 ? NULL : path, flags);

	if (flags < 0)
		return open_by_kernel(path, mode, stream);
	/* A failed freopen closes the stream, so the kernel cannot be asked on a guess. */
	if (stream)
		route.flags |= ROUTE_NO_PASSTHROUGH;
	return ROUTE(route, open_served_stream(route.served, mode, stream),
		     open_forwarded(&route, mode, stream));
}

SHIM_EXPORT FILE *fopen(const char *path, const char *mode)
{
	return shim_return_pointer(open_path(path, mode, NULL));
}
SHIM_ALIAS(fopen64, fopen);

SHIM_EXPORT FILE *fdopen(int fd, const char *mode)
{
	return open_stream(fd, mode);
}

SHIM_EXPORT FILE *freopen(const char *path, const char *mode, FILE *stream)
{
	char own_path[PATH_MAX], link[SYS_FD_PATH_MAX];
	struct file *file;
	long rc;

	/* Without a path it reopens the same file, perhaps for writing, so that must be found. */
	if (!path && file_peek(stream->_fileno)) {
		rc = readlink(sys_fd_path(link, stream->_fileno), own_path, sizeof(own_path) - 1);
		own_path[rc > 0 ? rc : 0] = '\0';
		path = flags_of(mode) & O_ACCMODE ? own_path : NULL;
	}
	file = forget_descriptor(stdio_make_real(stream));
	rc = open_path(path, mode, stream);
	if (rc < 0 && stream->_fileno >= 0)
		open_by_kernel("", "r", stream);
	file_put(file);
	return shim_return_pointer(rc);
}
SHIM_ALIAS(freopen64, freopen);
