#include "cachestore/mirror.h"

#include "cachestore/drives.h"
#include "cachestore/format.h"
#include "cachestore/io.h"

int cs_mirror_update(const struct cs_dataset *dataset, const struct cs_index *index)
{
	struct cs_dataset copy = *dataset;
	struct cs_index found;
	char path[CS_PATH_MAX];
	bool is_current;
	int rc;

	if (dataset->cache->drive_count < 2)
		return 0;
	cs_drive_path(copy.dir, dataset, 1, "", "");
	is_current = cs_index_open(&found, &copy) == 0 && found.stamp == index->stamp;
	cs_index_close(&found);

	/* The old copy goes first: no index is better than an outdated one, and takes no room. */
	cs_drive_path(path, dataset, 1, CS_FILE_INDEX, "");
	rc = (is_current ? 0 : cs_remove(path)) ?: cs_dataset_write(&copy);
	if (rc < 0 || is_current)
		return rc;
	return cs_install(path, index->tree.map, index->map_length, index->map_length, 0);
}
