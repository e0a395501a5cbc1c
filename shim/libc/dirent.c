/*
 * Directory streams: opendir(), readdir() and their relatives.
 *
 * glibc's streams make the getdents64 system call internally, where no wrapper sees it. So for a
 * directory that the shim lists, the program gets a stream of ours in place of a DIR. Each function
 * here tells the two kinds apart by their first word, and passes glibc's on. As in glibc, these
 * functions use malloc and a mutex, so they are not for signal handlers.
 */
#include <dirent.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "shim/libc/libc.h"
#include "shim/ops/dir.h"
#include "shim/ops/fd.h"
#include "shim/ops/open.h"

/* readdir_r() is deprecated, but programs still call it. */
#pragma GCC diagnostic ignored "-Wdeprecated-declarations"

/* Our streams start with this. glibc's DIR starts with a descriptor, which is never negative. */
#define STREAM_MAGIC (-0x4c524452)
#define STREAM_BUFFER_SIZE (16 << 10)

struct stream {
	int magic;
	int fd;
	pthread_mutex_t lock;
	long position; /* of the next entry, for telldir() */
	size_t at;     /* the offset of the next entry in the buffer */
	size_t length; /* of the entries in the buffer */
	_Alignas(struct dirent) char buffer[STREAM_BUFFER_SIZE];
	/* Some programs copy a whole struct dirent, which reads past the end of a short entry. */
	char padding[sizeof(struct dirent)];
};

/* Returns our stream, or NULL if `dir` is glibc's or NULL. */
static struct stream *as_stream(DIR *dir)
{
	if (!dir || *(const int *)dir != STREAM_MAGIC)
		return NULL;
	return (struct stream *)dir;
}

/* Returns a pointer to a new stream on `fd`, or -ENOMEM. */
static long stream_create(int fd)
{
	struct stream *stream = malloc(sizeof(*stream));

	if (!stream)
		return -ENOMEM;
	stream->magic = STREAM_MAGIC;
	stream->fd = fd;
	stream->lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
	stream->position = 0;
	stream->at = 0;
	stream->length = 0;
	return (long)stream;
}

SHIM_EXPORT ssize_t getdents64(int fd, void *buffer, size_t size)
{
	return SHIM_OR(dir_read(fd, buffer, size), NEXT(getdents64, fd, buffer, size));
}

SHIM_EXPORT ssize_t getdirentries(int fd, char *buffer, size_t size, off_t *base)
{
	off_t start = lseek(fd, 0, SEEK_CUR);
	ssize_t length = getdents64(fd, buffer, size);

	if (length >= 0)
		*base = start;
	return length;
}
SHIM_ALIAS(getdirentries64, getdirentries);

/* As stream_create(), but `fd` may be the error of an open, and is closed on failure. */
static long stream_adopt(int fd)
{
	long rc;

	if (fd < 0)
		return fd;
	rc = stream_create(fd);
	if (rc < 0)
		close(fd);
	return rc;
}

static long opendir_real(const struct route *route, int flags)
{
	/* This descriptor must be tagged, and glibc's opendir() has no way to add the flag. */
	if (route_is_in_mapped_source(route))
		return stream_adopt(sys_open(route->path, tagged_fd_flags(flags)));
	return SHIM_POINTER_RESULT(REAL(opendir)(route->path));
}

SHIM_EXPORT DIR *opendir(const char *path)
{
	const int flags = O_RDONLY | O_NONBLOCK | O_DIRECTORY | O_CLOEXEC;
	struct route route = open_route("opendir", AT_FDCWD, path, flags);

	return shim_return_pointer(ROUTE(route, stream_adopt(open_served(route.served, flags)),
					 opendir_real(&route, flags)));
}

/*
 * A newer glibc's fdopendir() refuses a descriptor that was opened with O_PATH. An older one takes
 * it, and then fails to read it. This tries the glibc at hand, so that ours can do the same.
 */
static bool libc_refuses_o_path(void)
{
	const int root = sys_open("/", O_PATH | O_CLOEXEC);
	const long dir = SHIM_POINTER_RESULT(REAL(fdopendir)(root));

	if (dir >= 0)
		REAL(closedir)((DIR *)dir);
	else if (root >= 0)
		SYS(close, root);
	return dir < 0;
}

static bool has_o_path(int fd)
{
	const long flags = SHIM_OR(fd_fcntl(fd, F_GETFL, 0), SYS(fcntl, fd, F_GETFL));

	return flags >= 0 && (flags & O_PATH);
}

static long check_is_dir(int fd)
{
	struct stat st;
	const int rc = sys_fstat(fd, &st);

	if (rc < 0)
		return rc;
	return S_ISDIR(st.st_mode) ? 0 : -ENOTDIR;
}

SHIM_EXPORT DIR *fdopendir(int fd)
{
	long rc = dir_adopt(fd);

	if (rc == SHIM_PASS) {
		if (!file_peek(fd))
			return REAL(fdopendir)(fd);
		/*
		 * The kernel can list this descriptor, but the shim keeps track of it. It gets a
		 * stream of ours, because glibc's closedir() would close it without our knowing.
		 */
		rc = check_is_dir(fd);
	}
	/* -EBADF may only mean that it has O_PATH, and then the next test decides. */
	if (rc < 0 && rc != -EBADF)
		return shim_return_pointer(rc);
	if (has_o_path(fd) && libc_refuses_o_path())
		return shim_return_pointer(-EBADF);
	/* glibc's fdopendir() makes the descriptor close-on-exec too. */
	if (fd_fcntl(fd, F_SETFD, FD_CLOEXEC) == SHIM_PASS)
		SYS(fcntl, fd, F_SETFD, FD_CLOEXEC);
	return shim_return_pointer(stream_create(fd));
}

/* glibc is about to close the descriptor of one of its own streams, which frees that number. */
static void note_closing(DIR *dir)
{
	if (dir)
		fd_cache_note_closing(REAL(dirfd)(dir));
}

SHIM_EXPORT int closedir(DIR *dir)
{
	struct stream *stream = as_stream(dir);
	int fd;

	if (!stream) {
		note_closing(dir);
		return REAL(closedir)(dir);
	}
	fd = stream->fd;
	free(stream);
	return close(fd);
}

/*
 * Returns a pointer to the next entry, 0 at the end, or an error. The caller has the stream's lock.
 */
static long next_entry(struct stream *stream)
{
	struct dirent *entry;

	if (stream->at == stream->length) {
		long length =
			SHIM_RESULT(getdents64(stream->fd, stream->buffer, sizeof(stream->buffer)));

		/* As in glibc, a directory that has been removed simply ends. */
		if (length == 0 || length == -ENOENT)
			return 0;
		if (length < 0)
			return length;
		stream->at = 0;
		stream->length = length;
	}
	entry = (struct dirent *)(stream->buffer + stream->at);
	stream->at += entry->d_reclen;
	stream->position = entry->d_off;
	return (long)entry;
}

SHIM_EXPORT struct dirent *readdir(DIR *dir)
{
	struct stream *stream = as_stream(dir);
	long rc;

	if (!stream)
		return REAL(readdir)(dir);
	pthread_mutex_lock(&stream->lock);
	rc = next_entry(stream);
	pthread_mutex_unlock(&stream->lock);
	return shim_return_pointer(rc);
}
SHIM_ALIAS(readdir64, readdir);

/* The caller's buffer may be no longer than the name needs, so no more than that is copied. */
static struct dirent *copy_entry(struct dirent *to, const struct dirent *from)
{
	return memcpy(to, from, offsetof(struct dirent, d_name) + strlen(from->d_name) + 1);
}

SHIM_EXPORT int readdir_r(DIR *dir, struct dirent *entry, struct dirent **out)
{
	struct stream *stream = as_stream(dir);
	long rc;

	if (!stream)
		return REAL(readdir_r)(dir, entry, out);
	pthread_mutex_lock(&stream->lock);
	rc = next_entry(stream);
	*out = rc > 0 ? copy_entry(entry, (const struct dirent *)rc) : NULL;
	pthread_mutex_unlock(&stream->lock);
	/* The result is an error number, and errno is set as well. */
	return shim_return(rc) < 0 ? errno : 0;
}
SHIM_ALIAS(readdir64_r, readdir_r);

static void stream_seek(struct stream *stream, long position)
{
	pthread_mutex_lock(&stream->lock);
	lseek(stream->fd, position, SEEK_SET);
	stream->position = position;
	stream->at = 0;
	stream->length = 0;
	pthread_mutex_unlock(&stream->lock);
}

SHIM_EXPORT void seekdir(DIR *dir, long position)
{
	struct stream *stream = as_stream(dir);

	if (stream)
		stream_seek(stream, position);
	else
		REAL(seekdir)(dir, position);
}

SHIM_EXPORT void rewinddir(DIR *dir)
{
	struct stream *stream = as_stream(dir);

	if (stream)
		stream_seek(stream, 0);
	else
		REAL(rewinddir)(dir);
}

SHIM_EXPORT long telldir(DIR *dir)
{
	const struct stream *stream = as_stream(dir);

	return stream ? stream->position : REAL(telldir)(dir);
}

SHIM_EXPORT int dirfd(DIR *dir)
{
	const struct stream *stream = as_stream(dir);

	return stream ? stream->fd : REAL(dirfd)(dir);
}
