/*
 * Preloaded into larder, makes chosen calls go wrong. See tests/harness/faults.py.
 *
 *   FAULT_CALLS   the kinds of call that count, such as "write,sync"
 *   FAULT_PATH    only those on a file whose path holds this text
 *   FAULT_FIRST   the first of them to go wrong, from 1
 *   FAULT_COUNT   how many in a row do
 *   FAULT_ACTION  an errno to fail with, "kill", or "hold" to wait until the socket is shut down
 *   FAULT_SOCKET  a descriptor that is sent a byte at the first fault
 */
#undef _FORTIFY_SOURCE
#include <dirent.h>
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/vfs.h>
#include <unistd.h>

#define NEXT(name) ((__typeof__(&(name)))dlsym(RTLD_NEXT, #name))
#define NO_FD (-1)

static const char *setting(const char *name)
{
	const char *value = getenv(name);

	return value ? value : "";
}

static long number(const char *name)
{
	return strtol(setting(name), NULL, 10);
}

static bool is_chosen(const char *kind, int fd, const char *name)
{
	char link[64], dir[PATH_MAX] = "", path[2 * PATH_MAX];

	if (!strstr(setting("FAULT_CALLS"), kind))
		return false;
	snprintf(link, sizeof(link), "/proc/self/fd/%d", fd);
	if (fd >= 0 && readlink(link, dir, sizeof(dir) - 1) < 0)
		return false;
	snprintf(path, sizeof(path), "%s%s%s", dir, *dir && *name ? "/" : "", name);
	return strstr(path, setting("FAULT_PATH"));
}

/* Whether the call is to fail. If so, errno is set. */
static bool fails(const char *kind, int fd, const char *name)
{
	static atomic_long calls;
	const char *action = setting("FAULT_ACTION");
	char byte = 0;
	long nth;

	if (!is_chosen(kind, fd, name))
		return false;
	nth = ++calls - number("FAULT_FIRST");
	if (nth < 0 || nth >= number("FAULT_COUNT"))
		return false;
	if (nth == 0)
		send(number("FAULT_SOCKET"), &byte, 1, 0);
	if (strcmp(action, "kill") == 0)
		kill(getpid(), SIGKILL);
	if (strcmp(action, "hold") == 0) {
		recv(number("FAULT_SOCKET"), &byte, 1, 0);
		return false;
	}
	errno = number("FAULT_ACTION");
	return true;
}

ssize_t pwrite(int fd, const void *data, size_t length, off_t offset)
{
	return fails("write", fd, "") ? -1 : NEXT(pwrite)(fd, data, length, offset);
}

ssize_t pwrite64(int fd, const void *data, size_t length, off64_t offset)
{
	return pwrite(fd, data, length, offset);
}

ssize_t writev(int fd, const struct iovec *parts, int count)
{
	return fails("write", fd, "") ? -1 : NEXT(writev)(fd, parts, count);
}

int posix_fallocate(int fd, off_t offset, off_t length)
{
	return fails("write", fd, "") ? errno : NEXT(posix_fallocate)(fd, offset, length);
}

int fsync(int fd)
{
	return fails("sync", fd, "") ? -1 : NEXT(fsync)(fd);
}

int fdatasync(int fd)
{
	return fails("sync", fd, "") ? -1 : NEXT(fdatasync)(fd);
}

int msync(void *address, size_t length, int flags)
{
	return fails("sync", NO_FD, "") ? -1 : NEXT(msync)(address, length, flags);
}

int rename(const char *from, const char *to)
{
	return fails("rename", NO_FD, to) ? -1 : NEXT(rename)(from, to);
}

int renameat(int from_dir, const char *from, int to_dir, const char *to)
{
	return fails("rename", NO_FD, to) ? -1 : NEXT(renameat)(from_dir, from, to_dir, to);
}

long syscall(long call, ...)
{
	va_list list;
	long args[6];

	va_start(list, call);
	for (int i = 0; i < 6; i++)
		args[i] = va_arg(list, long);
	va_end(list);
	if (call == SYS_renameat2 && fails("rename", NO_FD, (const char *)args[3]))
		return -1;
	return NEXT(syscall)(call, args[0], args[1], args[2], args[3], args[4], args[5]);
}

int unlink(const char *path)
{
	return fails("unlink", NO_FD, path) ? -1 : NEXT(unlink)(path);
}

int unlinkat(int dir, const char *path, int flags)
{
	return fails("unlink", dir, path) ? -1 : NEXT(unlinkat)(dir, path, flags);
}

/* Larder opens a source's files relative to a directory, and the cache's by their whole paths. */
int openat(int dir, const char *path, int flags, ...)
{
	va_list list;
	mode_t mode;

	va_start(list, flags);
	mode = va_arg(list, mode_t);
	va_end(list);
	if (dir != AT_FDCWD && fails("open", dir, path))
		return -1;
	return NEXT(openat)(dir, path, flags, mode);
}

ssize_t pread(int fd, void *data, size_t length, off_t offset)
{
	return fails("read", fd, "") ? -1 : NEXT(pread)(fd, data, length, offset);
}

/* Both engines ask for each file's type between opening and reading it, outside any ring. */
int statx(int dir, const char *path, int flags, unsigned mask, struct statx *out)
{
	return mask == STATX_TYPE && fails("fetch", dir, path)
		       ? -1
		       : NEXT(statx)(dir, path, flags, mask, out);
}

int fstatfs(int fd, struct statfs *out)
{
	return fails("type", fd, "") ? -1 : NEXT(fstatfs)(fd, out);
}

ssize_t getdents64(int fd, void *buffer, size_t length)
{
	return fails("list", fd, "") ? -1 : NEXT(getdents64)(fd, buffer, length);
}

int fstatat(int dir, const char *path, struct stat *st, int flags)
{
	return fails("stat", dir, path) ? -1 : NEXT(fstatat)(dir, path, st, flags);
}

ssize_t readlinkat(int dir, const char *path, char *target, size_t size)
{
	return fails("target", dir, path) ? -1 : NEXT(readlinkat)(dir, path, target, size);
}
