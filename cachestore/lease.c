#include "cachestore/lease.h"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include "cachestore/format.h"
#include "cachestore/io.h"

int cs_lease_take(const char *cache, const char *prefix, bool wait)
{
	char name[CS_NAME_MAX], path[CS_PATH_MAX];
	int fd, rc;

	cs_cache_name_of(name, prefix);
	fd = cs_open(cs_path(path, "%s/" CS_DIR_LEASES "/%s", cache, name), O_RDWR | O_CREAT);
	if (fd < 0)
		return fd;
	rc = cs_flock(fd, wait ? LOCK_EX : LOCK_EX | LOCK_NB);
	if (rc < 0)
		close(fd);
	return rc < 0 ? rc : fd;
}

int cs_lease_write_note(int lease, const void *note, size_t length)
{
	return cs_write_at(lease, note, length, 0);
}

bool cs_lease_read_note(int lease, void *note, size_t length)
{
	return cs_read_at(lease, note, length, 0) == 0;
}
