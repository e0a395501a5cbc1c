/*
 * Keeps and removes retired indexes. Before a fill replaces the published index, it gives that a
 * hard link in `retired`. A pin is a shared flock on an index, so a later sweep removes each link
 * on which it can take an exclusive flock.
 */
#include "cachestore/write/retired.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include "cachestore/host/base/format.h"
#include "cachestore/host/read/pin.h"
#include "cachestore/read/index_query.h"
#include "cachestore/util/fs.h"
#include "cachestore/write/bases.h"
#include "cachestore/write/drive_files.h"

static bool is_pinned(const char *path)
{
	const int fd = cs_open_locked(path, O_RDONLY, LOCK_EX | LOCK_NB);

	if (fd >= 0)
		close(fd);
	return fd == -EWOULDBLOCK;
}

static int stop_if_pinned(const char *path, const char *name, void *unused)
{
	(void)name;
	(void)unused;
	return is_pinned(path) ? 1 : 0;
}

bool cs_pin_any(const struct cs_dataset *dataset)
{
	char path[CS_PATH_MAX];

	if (is_pinned(cs_pin_published_path(path, dataset)))
		return true;
	return cs_drive_each(dataset, CS_DIR_RETIRED, stop_if_pinned, NULL) > 0;
}

int cs_retired_add(const struct cs_dataset *dataset, const struct cs_index *published)
{
	char from[CS_PATH_MAX], to[CS_PATH_MAX];
	int rc;

	cs_pin_published_path(from, dataset);
	cs_pin_retired_path(to, dataset, published->snapshot_id);
	/* The link exists if an earlier fill was killed before it could replace the index. */
	if (link(from, to) == 0 || errno == EEXIST)
		return 0;
	rc = -errno;
	/* The file system may lack hard links, which matters only if the index is pinned. */
	return is_pinned(from) ? rc : 0;
}

/* The arguments of cs_retired_sweep(). */
struct sweep {
	const struct cs_dataset *dataset;
	int (*keep)(struct cs_index *index, void *arg);
	void *arg;
};

static int keep_index(const struct sweep *sweep, int fd)
{
	struct cs_index index;
	int rc = cs_index_map(&index, sweep->dataset, fd);

	/* Damage in an index that only a job uses must not stop the writer's scan of it. */
	if (rc == 0)
		rc = cs_index_verify(&index);
	if (rc == 0)
		return sweep->keep(&index, sweep->arg);
	cs_index_close(&index);
	/* Under the write lock, a base that is gone has been lost. */
	return rc == -ESTALE ? -EBADMSG : rc;
}

static int sweep_index(const char *path, const char *name, void *arg)
{
	const struct sweep *sweep = arg;
	const int fd = cs_open(path, O_RDONLY);
	int rc;

	(void)name;
	if (fd < 0)
		return fd;
	/* The lock is held across the removal, so that no job can pin the index in between. */
	rc = cs_flock(fd, LOCK_EX | LOCK_NB);
	if (rc == 0)
		rc = cs_remove(path);
	else if (rc == -EWOULDBLOCK)
		rc = keep_index(sweep, fd);
	close(fd);
	return rc == -EBADMSG ? 0 : rc;
}

int cs_retired_sweep(const struct cs_dataset *dataset,
		     int (*keep)(struct cs_index *index, void *arg), void *arg)
{
	struct sweep sweep = { .dataset = dataset, .keep = keep, .arg = arg };
	const int rc = cs_drive_each(dataset, CS_DIR_RETIRED, sweep_index, &sweep);

	return rc != 0 ? rc : cs_bases_sweep(dataset);
}
