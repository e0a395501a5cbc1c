/*
 * Keeps the mirror of a dataset up to date. The index is copied only when it has changed, since it
 * can be large.
 */
#include "cachestore/write/mirror.h"

#include <unistd.h>

#include "cachestore/host/base/format.h"
#include "cachestore/host/base/io.h"
#include "cachestore/host/read/drives.h"
#include "cachestore/util/fs.h"
#include "cachestore/write/dataset_file.h"

static bool has_same_index(const struct cs_dataset *mirror, const struct cs_index *index)
{
	struct cs_index found;
	bool is_same;

	if (cs_index_open(&found, mirror) != 0)
		return false;
	is_same = found.snapshot_id == index->snapshot_id;
	cs_index_close(&found);
	return is_same;
}

static int write_mirror(const struct cs_dataset *dataset, const struct cs_index *index,
			unsigned drive)
{
	struct cs_dataset mirror = *dataset;
	char path[CS_PATH_MAX];
	int rc;

	cs_drive_path(mirror.dir, dataset, drive, "", "");
	if (has_same_index(&mirror, index))
		return cs_dataset_write(&mirror);

	/*
	 * The old index is removed first. If a later step fails, a mirror without an index is safer
	 * than one with an outdated index. And the drive never needs space for both.
	 */
	rc = cs_remove(cs_drive_path(path, dataset, drive, CS_FILE_INDEX, ""));
	if (rc == 0)
		rc = cs_dataset_write(&mirror);
	if (rc == 0)
		rc = cs_install(path, index->tree.map, index->map_length, index->map_length, 0);
	return rc;
}

static void remove_mirror(const struct cs_dataset *dataset, unsigned drive)
{
	char path[CS_PATH_MAX];

	unlink(cs_drive_path(path, dataset, drive, CS_FILE_INDEX, ""));
	unlink(cs_drive_path(path, dataset, drive, CS_FILE_DATASET, ""));
	unlink(cs_drive_path(path, dataset, drive, CS_FILE_DATASET_COPY, ""));
}

unsigned cs_mirror_drive(const struct cs_dataset *dataset)
{
	char path[CS_PATH_MAX];

	for (unsigned drive = 1; drive < dataset->cache->drive_count; drive++)
		if (access(cs_drive_path(path, dataset, drive, "", ""), W_OK) == 0)
			return drive;
	return 1;
}

int cs_mirror_update(const struct cs_dataset *dataset, const struct cs_index *index,
		     unsigned *drive)
{
	*drive = cs_mirror_drive(dataset);
	if (dataset->cache->drive_count <= 1)
		return 0;
	/* Another drive may once have been the second, and nothing keeps its mirror up to date. */
	for (unsigned other = 1; other < dataset->cache->drive_count; other++)
		if (other != *drive)
			remove_mirror(dataset, other);
	return write_mirror(dataset, index, *drive);
}
