/*
 * Names and removes the bases of deltas. A base is removed only after every index that needs it. So
 * a reader that finds one gone has opened an index that was since replaced, and tries again.
 */
#include "cachestore/write/bases.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

#include "cachestore/host/read/pin.h"
#include "cachestore/util/fs.h"
#include "cachestore/write/drive_files.h"

int cs_bases_add(const struct cs_dataset *dataset, const struct cs_index *published)
{
	char from[CS_PATH_MAX], to[CS_PATH_MAX];
	int rc;

	if (cs_index_has_delta(published))
		return 0;
	cs_pin_published_path(from, dataset);
	cs_index_base_path(to, dataset, published->snapshot_id);
	/* A killed fill may have left the name, but no delta can need it yet. */
	rc = cs_remove(to);
	if (rc < 0)
		return rc;
	if (link(from, to) != 0)
		return -errno;
	return cs_sync_parent(to);
}

/* Returns the snapshot id in the name of a base, or 0 for any other name. */
static uint64_t base_id_of(const char *name)
{
	const size_t prefix_length = strlen(CS_FILE_BASE_PREFIX);

	if (strncmp(name, CS_FILE_BASE_PREFIX, prefix_length) != 0)
		return 0;
	return strtoull(name + prefix_length, NULL, 16);
}

bool cs_bases_is_retired_too(const char *dir, const char *name)
{
	char path[CS_PATH_MAX];

	if (base_id_of(name) == 0)
		return false;
	cs_path(path, "%s/" CS_DIR_RETIRED "/%s", dir, name + strlen(CS_FILE_BASE_PREFIX));
	return access(path, F_OK) == 0;
}

/* One base of a dataset. */
struct base {
	const struct cs_dataset *dataset;
	uint64_t snapshot_id;
};

static int remove_name(const struct cs_dataset *dataset, const char *name)
{
	char path[CS_PATH_MAX];

	return cs_remove(cs_path(path, "%s/%s", dataset->dir, name));
}

/* Returns 1 if the index at `path` needs the base, 0 if it does not, or an error. */
static int stop_if_needed(const char *path, const char *name, void *arg)
{
	const struct base *base = arg;
	const int fd = cs_open(path, O_RDONLY);
	uint64_t needed_id;
	int rc;

	(void)name;
	if (fd < 0)
		return fd;
	rc = cs_index_read_base_id(base->dataset, fd, &needed_id);
	close(fd);
	/* Nobody can open an index whose tail is damaged. */
	if (rc < 0)
		return rc == -EBADMSG ? 0 : rc;
	return needed_id == base->snapshot_id ? 1 : 0;
}

static int remove_unless_needed(const char *name, void *dataset)
{
	struct base base = { .dataset = dataset, .snapshot_id = base_id_of(name) };
	char published[CS_PATH_MAX];
	int rc;

	if (base.snapshot_id == 0)
		return 0;
	rc = stop_if_needed(cs_pin_published_path(published, dataset), CS_FILE_INDEX, &base);
	if (rc == 0)
		rc = cs_drive_each(dataset, CS_DIR_RETIRED, stop_if_needed, &base);
	if (rc == 0)
		rc = remove_name(dataset, name);
	return rc < 0 ? rc : 0;
}

int cs_bases_sweep(const struct cs_dataset *dataset)
{
	return cs_each_name(dataset->dir, remove_unless_needed, (void *)dataset);
}

static int remove_if_other(const char *name, void *arg)
{
	const struct base *kept = arg;
	const uint64_t id = base_id_of(name);

	return id != 0 && id != kept->snapshot_id ? remove_name(kept->dataset, name) : 0;
}

int cs_bases_remove_others(const struct cs_dataset *dataset, uint64_t snapshot_id)
{
	struct base kept = { .dataset = dataset, .snapshot_id = snapshot_id };

	return cs_each_name(dataset->dir, remove_if_other, &kept);
}
