/* Directory streams. glibc's own call getdents64 behind our back, so ours replace them. */
#include <dirent.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "shim/libc/libc.h"
#include "shim/ops/dir.h"
#include "shim/ops/fd.h"
#include "shim/ops/open.h"

#pragma GCC diagnostic ignored "-Wdeprecated-declarations"

/* glibc's DIR starts with a descriptor, which is never negative. */
#define STREAM_TAG (-0x4c524452)

struct stream {
	int tag;
	int fd;
	pthread_mutex_t lock;
	long position; /* of the next entry */
	size_t at, length;
	_Alignas(struct dirent) char buffer[16 << 10];
	char overrun[sizeof(struct dirent)]; /* programs copy a whole struct dirent */
};

static struct stream *as_stream(DIR *dir)
{
	return dir && *(const int *)dir == STREAM_TAG ? (struct stream *)dir : NULL;
}

static long stream_create(int fd)
{
	struct stream *stream = malloc(sizeof(*stream));

	if (!stream)
		return -ENOMEM;
	stream->tag = STREAM_TAG;
	stream->fd = fd;
	stream->lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
	stream->position = 0;
	stream->at = stream->length = 0;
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

/* Takes over the result of an open. */
static long stream_on(int fd)
{
	long rc = fd < 0 ? fd : stream_create(fd);

	if (fd >= 0 && rc < 0)
		close(fd);
	return rc;
}

static long opendir_real(const struct route *route, int flags)
{
	return route_is_in_mapped_source(route)
		       ? stream_on(sys_open(route->path, tagged_fd_flags(flags)))
		       : SHIM_POINTER_RESULT(REAL(opendir)(route->path));
}

SHIM_EXPORT DIR *opendir(const char *path)
{
	const int flags = O_RDONLY | O_NONBLOCK | O_DIRECTORY | O_CLOEXEC;
	struct route route = open_route("opendir", AT_FDCWD, path, flags);

	return shim_return_pointer(ROUTE(route, stream_on(open_served(route.served, flags)),
					 opendir_real(&route, flags)));
}

/* An older glibc takes a descriptor that was opened with O_PATH, and then fails to read it. */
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
	const long flags = SHIM_OR(fd_control(fd, F_GETFL, 0), SYS(fcntl, fd, F_GETFL));

	return flags >= 0 && (flags & O_PATH);
}

SHIM_EXPORT DIR *fdopendir(int fd)
{
	long rc = dir_adopt(fd);

	if (rc == SHIM_PASS && !file_peek(fd))
		return REAL(fdopendir)(fd);
	/* Even if the kernel can list it, since glibc's closedir would not tell us. */
	if (rc == SHIM_PASS) {
		struct stat st;

		rc = sys_fstat(fd, &st) ?: S_ISDIR(st.st_mode) ? 0 : -ENOTDIR;
	}
	if (rc < 0 && rc != -EBADF)
		return shim_return_pointer(rc);
	if (has_o_path(fd) && libc_refuses_o_path())
		return shim_return_pointer(-EBADF);
	if (fd_control(fd, F_SETFD, FD_CLOEXEC) == SHIM_PASS)
		SYS(fcntl, fd, F_SETFD, FD_CLOEXEC);
	return shim_return_pointer(stream_create(fd));
}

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

/* Returns the next entry, 0 at the end, or an error. Call with the stream's lock. */
static long next_entry(struct stream *stream)
{
	struct dirent *entry;

	if (stream->at == stream->length) {
		long length =
			SHIM_RESULT(getdents64(stream->fd, stream->buffer, sizeof(stream->buffer)));

		/* A directory that has been removed just ends. */
		if (length <= 0)
			return length == -ENOENT ? 0 : length;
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

SHIM_EXPORT int readdir_r(DIR *dir, struct dirent *entry, struct dirent **out)
{
	struct stream *stream = as_stream(dir);
	const struct dirent *next;
	long rc;

	if (!stream)
		return REAL(readdir_r)(dir, entry, out);
	pthread_mutex_lock(&stream->lock);
	rc = next_entry(stream);
	next = (const struct dirent *)rc;
	*out = rc > 0 ? memcpy(entry, next,
			       offsetof(struct dirent, d_name) + strlen(next->d_name) + 1)
		      : NULL;
	pthread_mutex_unlock(&stream->lock);
	return shim_return(rc) < 0 ? errno : 0;
}
SHIM_ALIAS(readdir64_r, readdir_r);

static void stream_seek(struct stream *stream, long position)
{
	pthread_mutex_lock(&stream->lock);
	lseek(stream->fd, position, SEEK_SET);
	stream->position = position;
	stream->at = stream->length = 0;
	pthread_mutex_unlock(&stream->lock);
}

SHIM_EXPORT void seekdir(DIR *dir, long position)
{
	if (as_stream(dir))
		stream_seek(as_stream(dir), position);
	else
		REAL(seekdir)(dir, position);
}

SHIM_EXPORT void rewinddir(DIR *dir)
{
	if (as_stream(dir))
		stream_seek(as_stream(dir), 0);
	else
		REAL(rewinddir)(dir);
}

SHIM_EXPORT long telldir(DIR *dir)
{
	return as_stream(dir) ? as_stream(dir)->position : REAL(telldir)(dir);
}

SHIM_EXPORT int dirfd(DIR *dir)
{
	return as_stream(dir) ? as_stream(dir)->fd : REAL(dirfd)(dir);
}
