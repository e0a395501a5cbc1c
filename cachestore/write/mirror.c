#include "cachestore/write/mirror.h"

#include <unistd.h>

#include "cachestore/host/base/format.h"
#include "cachestore/host/base/io.h"
#include "cachestore/host/read/drives.h"
#include "cachestore/util/fs.h"
#include "cachestore/write/dataset_file.h"

static int copy_to(const struct cs_dataset *dataset, const struct cs_index *index, unsigned drive)
{
	struct cs_dataset copy = *dataset;
	struct cs_index found;
	char path[CS_PATH_MAX];
	bool is_current;
	int rc;

	cs_drive_path(copy.dir, dataset, drive, "", "");
	is_current = cs_index_open(&found, &copy) == 0 && found.snapshot_id == index->snapshot_id;
	cs_index_close(&found);

	/* The old copy goes first: no index is better than an outdated one, and takes no room. */
	cs_drive_path(path, dataset, drive, CS_FILE_INDEX, "");
	rc = (is_current ? 0 : cs_remove(path)) ?: cs_dataset_write(&copy);
	if (rc < 0 || is_current)
		return rc;
	return cs_install(path, index->tree.map, index->map_length, index->map_length, 0);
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
	char path[CS_PATH_MAX];

	*drive = cs_mirror_drive(dataset);
	/* A drive that was once the second has a copy that nothing keeps up to date. */
	for (unsigned other = 1; other < dataset->cache->drive_count; other++) {
		if (other == *drive)
			continue;
		unlink(cs_drive_path(path, dataset, other, CS_FILE_INDEX, ""));
		unlink(cs_drive_path(path, dataset, other, CS_FILE_DATASET, ""));
		unlink(cs_drive_path(path, dataset, other, CS_FILE_DATASET_COPY, ""));
	}
	return dataset->cache->drive_count > 1 ? copy_to(dataset, index, *drive) : 0;
}
