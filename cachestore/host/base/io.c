#include "cachestore/host/base/io.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#include "cachestore/host/base/mapping.h"

int cs_open(const char *path, int flags)
{
	int fd = open(path, flags | O_CLOEXEC, 0600);

	return fd < 0 ? -errno : fd;
}

int cs_read_at(int fd, void *data, size_t length, uint64_t offset)
{
	for (size_t done = 0; done < length;) {
		ssize_t n = pread(fd, (char *)data + done, length - done, (off_t)(offset + done));

		if (n == 0)
			return -EBADMSG;
		if (n < 0 && errno != EINTR)
			return -errno;
		if (n > 0)
			done += n;
	}
	return 0;
}

int cs_write_at(int fd, const void *data, size_t length, uint64_t offset)
{
	for (size_t done = 0; done < length;) {
		ssize_t n = pwrite(fd, (const char *)data + done, length - done,
				   (off_t)(offset + done));

		if (n < 0 && errno != EINTR)
			return -errno;
		if (n > 0)
			done += n;
	}
	return 0;
}

int cs_sync_close(int fd, int rc)
{
	if (rc == 0 && fsync(fd) != 0)
		rc = -errno;
	if (close(fd) != 0 && rc == 0)
		rc = -errno;
	return rc;
}

int cs_map(void **out, const char *path, size_t length, int prot)
{
	int fd = cs_open(path, prot & PROT_WRITE ? O_RDWR : O_RDONLY);
	void *map = MAP_FAILED;
	int rc = -EBADMSG;

	if (fd < 0)
		return fd;
	if (lseek(fd, 0, SEEK_END) == (off_t)length) {
		map = cs_mapping_make(fd, length, prot);
		rc = map == MAP_FAILED ? -errno : 0;
	}
	close(fd);
	if (rc == 0)
		*out = map;
	return rc;
}

static char *parent_of(char dir[CS_PATH_MAX], const char *path)
{
	return cs_path(dir, "%.*s/", (int)(strrchr(path, '/') - path), path);
}

static mode_t shared_bits(const char *path)
{
	char dir[CS_PATH_MAX];
	struct stat st;

	return stat(parent_of(dir, path), &st) == 0 && (st.st_mode & S_IRGRP) ? 044 : 0;
}

int cs_permissions_like_parent(int fd, const char *path)
{
	const mode_t bits = shared_bits(path);

	return !bits || fchmod(fd, 0600 | bits) == 0 ? 0 : -errno;
}

int cs_install(const char *path, const void *data, size_t length, size_t size, unsigned flags)
{
	char draft[CS_PATH_MAX];
	int fd = mkostemp(cs_path(draft, "%s.XXXXXX", path), O_CLOEXEC);
	int rc;

	if (fd < 0)
		return -errno;
	rc = cs_permissions_like_parent(fd, path) ?: cs_write_at(fd, data, length, 0);
	/* A store into a hole of a mapped file is SIGBUS on a full disk. */
	if (rc == 0 && size > length)
		rc = -posix_fallocate(fd, 0, (off_t)size);
	rc = cs_sync_close(fd, rc);
	if (rc == 0)
		rc = cs_rename(draft, path, flags);
	if (rc < 0)
		unlink(draft);
	return rc;
}

int cs_rename(const char *from, const char *to, unsigned flags)
{
	long rc = flags ? syscall(SYS_renameat2, AT_FDCWD, from, AT_FDCWD, to, flags)
			: rename(from, to);

	/* File systems without rename flags can still link. */
	if (rc != 0 && errno == EINVAL && flags == RENAME_NOREPLACE)
		rc = link(from, to) || unlink(from);
	return rc != 0 ? -errno : cs_sync_parent(to);
}

int cs_sync_parent(const char *path)
{
	char dir[CS_PATH_MAX];
	int fd = cs_open(parent_of(dir, path), O_RDONLY | O_DIRECTORY);

	return fd < 0 ? fd : cs_sync_close(fd, 0);
}

int cs_mkdir(const char *path)
{
	return mkdir(path, 0700) == 0 || errno == EEXIST ? 0 : -errno;
}

int cs_each_name(const char *dir, int (*visit)(const char *name, void *arg), void *arg)
{
	_Alignas(struct dirent64) char buffer[1024];
	int fd = cs_open(dir, O_RDONLY | O_DIRECTORY);
	int rc = 0;
	long n;

	if (fd < 0)
		return fd;
	while (rc == 0 && (n = syscall(SYS_getdents64, fd, buffer, sizeof(buffer))) != 0) {
		if (n < 0)
			rc = -errno;
		for (long at = 0; rc == 0 && at < n;) {
			const struct dirent64 *entry = (const void *)(buffer + at);

			if (strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0)
				rc = visit(entry->d_name, arg);
			at += entry->d_reclen;
		}
	}
	close(fd);
	return rc;
}

int cs_flock(int fd, int operation)
{
	while (flock(fd, operation) != 0)
		if (errno != EINTR)
			return -errno;
	return 0;
}

int cs_open_locked(const char *path, int flags, int operation)
{
	int fd = cs_open(path, flags), rc = fd < 0 ? fd : cs_flock(fd, operation);

	if (rc < 0 && fd >= 0)
		close(fd);
	return rc < 0 ? rc : fd;
}

int cs_mark_range(int fd, short type, uint64_t start, uint64_t length)
{
	struct flock range = { .l_type = type, .l_start = (off_t)start, .l_len = (off_t)length };

	return fcntl(fd, F_OFD_SETLK, &range) == 0 ? 0 : -errno;
}

uint64_t cs_nanoseconds(struct timespec time)
{
	return (uint64_t)time.tv_sec * 1000000000 + time.tv_nsec;
}

uint64_t cs_now(void)
{
	struct timespec now;

	clock_gettime(CLOCK_REALTIME, &now);
	return cs_nanoseconds(now);
}
