/*
 * Adds an id to a user's reports of damage. The file is read and written, and not mapped, since a
 * disk that has damage may well fail here too, and a fault in a mapping would be a signal.
 */
#include "cachestore/host/runtime/damage.h"

#include <errno.h>
#include <fcntl.h>

#include "cachestore/host/base/format.h"
#include "cachestore/host/base/io.h"
#include "cachestore/host/base/sys.h"
#include "cachestore/host/runtime/run_dir.h"

char *cs_damage_path(char path[CS_PATH_MAX], const struct cs_dataset *dataset)
{
	return cs_run_path(path, dataset->cache->dir, dataset->name, CS_SUFFIX_DAMAGE);
}

char *cs_damage_fallback_path(char path[CS_PATH_MAX], const struct cs_dataset *dataset)
{
	return cs_run_fallback_path(path, dataset->seed, CS_SUFFIX_DAMAGE);
}

static int open_reports(const struct cs_dataset *dataset)
{
	char path[CS_PATH_MAX];
	int rc = cs_open(cs_damage_path(path, dataset), O_RDWR);

	if (rc >= 0)
		return rc;
	rc = cs_run_writable_dir(path, dataset->cache->dir);
	if (rc < 0)
		return rc;
	if (cs_path_within(path, dataset->cache->dir))
		cs_damage_path(path, dataset);
	else if (!cs_damage_fallback_path(path, dataset))
		return -EACCES;
	return cs_open(path, O_RDWR | O_CREAT);
}

/* Files that lie together have consecutive ids, so their reports fill the buckets evenly. */
static void add_id(int fd, uint64_t id)
{
	struct cs_damage_bucket bucket = { 0 };
	const uint64_t start = id % CS_DAMAGE_BUCKETS * sizeof(bucket);

	/* The file may end before the bucket does, which leaves the rest of that empty. */
	if (SYS(pread64, fd, &bucket, sizeof(bucket), start) < 0)
		return;
	for (size_t i = 0; i < CS_DAMAGE_BUCKET_IDS && bucket.ids[i] != id; i++) {
		if (bucket.ids[i] != 0)
			continue;
		if (!cs_exceeds_file_size_limit(start + sizeof(bucket)))
			cs_write_at(fd, &id, sizeof(id), start + i * sizeof(id));
		return;
	}
}

void cs_damage_report(const struct cs_dataset *dataset, uint64_t id)
{
	const int fd = open_reports(dataset);

	if (fd < 0)
		return;
	add_id(fd, id);
	SYS(close, fd);
}
