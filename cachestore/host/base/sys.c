/* Small operations that are built on SYS(), and are safe anywhere in a host program. */
#include "cachestore/host/base/sys.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>

char *sys_fd_path(char out[SYS_FD_PATH_MAX], int fd)
{
	/* /proc/self would not do, because its descriptors vanish when the main thread exits. */
	snprintf(out, SYS_FD_PATH_MAX, "/proc/thread-self/fd/%d", fd);
	return out;
}

long sys_readlink(const char *path, char *out, unsigned long size)
{
	long length = SYS(readlinkat, AT_FDCWD, path, out, size);

	if (length < 0)
		return length;
	if ((unsigned long)length == size)
		return -ENAMETOOLONG;
	out[length] = '\0';
	return length;
}

void *sys_allocate(unsigned long size)
{
	long address =
		SYS(mmap, NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1);

	return address < 0 ? NULL : (void *)address;
}

int sys_make_dirs(char *path, unsigned long from, mode_t mode)
{
	for (char *end = path + from; *end;) {
		char separator;
		int rc;

		end = strchrnul(end + 1, '/');
		separator = *end;
		*end = '\0';
		rc = SYS(mkdirat, AT_FDCWD, path, mode);
		*end = separator;
		if (rc < 0 && rc != -EEXIST)
			return rc;
	}
	return 0;
}
