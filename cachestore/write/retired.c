/*
 * Retired indexes. A fill gives the published index a second name before it replaces that, and a
 * later sweep removes the name once an exclusive flock shows that no job has a pin on it.
 */
#include "cachestore/write/retired.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include "cachestore/host/base/format.h"
#include "cachestore/host/read/pin.h"
#include "cachestore/util/fs.h"
#include "cachestore/write/drive_files.h"

static int is_pinned(const char *path, const char *name, void *unused)
{
	int fd = cs_open_locked(path, O_RDONLY, LOCK_EX | LOCK_NB);

	(void)name, (void)unused;
	if (fd >= 0)
		close(fd);
	return fd == -EWOULDBLOCK;
}

bool cs_pin_any(const struct cs_dataset *dataset)
{
	char path[CS_PATH_MAX];

	return is_pinned(cs_pin_published_path(path, dataset), NULL, NULL) ||
	       cs_drive_each(dataset, CS_DIR_RETIRED, is_pinned, NULL) > 0;
}

int cs_pin_retire(const struct cs_dataset *dataset, const struct cs_index *published)
{
	char from[CS_PATH_MAX], to[CS_PATH_MAX];
	int rc;

	if (link(cs_pin_published_path(from, dataset),
		 cs_pin_retired_path(to, dataset, published->snapshot_id)) == 0 ||
	    errno == EEXIST)
		return 0;
	rc = -errno;
	/* A file system without hard links does for everything but pins. */
	return is_pinned(from, NULL, NULL) ? rc : 0;
}

struct sweep {
	const struct cs_dataset *dataset;
	int (*keep)(struct cs_index *index, void *arg);
	void *arg;
};

static int sweep_one(const char *path, const char *name, void *arg)
{
	const struct sweep *sweep = arg;
	int rc, fd = cs_open(path, O_RDONLY);
	struct cs_index index;

	(void)name;
	if (fd < 0)
		return fd;
	rc = cs_flock(fd, LOCK_EX | LOCK_NB);
	if (rc == 0)
		rc = cs_remove(path);
	else if (rc == -EWOULDBLOCK && (rc = cs_index_map(&index, sweep->dataset, fd)) == 0)
		rc = sweep->keep(&index, sweep->arg);
	close(fd);
	return rc == -EBADMSG ? 0 : rc;
}

int cs_pin_sweep(const struct cs_dataset *dataset, int (*keep)(struct cs_index *index, void *arg),
		 void *arg)
{
	return cs_drive_each(dataset, CS_DIR_RETIRED, sweep_one,
			     &(struct sweep){ dataset, keep, arg });
}
