#include "cachestore/host/read/drives.h"

#include <unistd.h>

#include "cachestore/host/base/format.h"

char *cs_drive_path(char out[CS_PATH_MAX], const struct cs_dataset *dataset, unsigned drive,
		    const char *dir, const char *name)
{
	const char *slash = *name ? "/" : "";

	if (drive == 0)
		return cs_path(out, "%s/%s%s%s", dataset->dir, dir, slash, name);
	return cs_path(out, "%s/" CS_DIR_DATASETS "/%s/%s%s%s", dataset->cache->drives[drive],
		       dataset->name, dir, slash, name);
}

unsigned cs_drive_find(const struct cs_dataset *dataset, uint64_t turn, const char *dir,
		       const char *name)
{
	char path[CS_PATH_MAX];
	unsigned attempt = 0;

	while (attempt + 1 < dataset->cache->drive_count &&
	       access(cs_drive_path(path, dataset, cs_drive_at(dataset, turn, attempt), dir, name),
		      F_OK) != 0)
		attempt++;
	return cs_drive_at(dataset, turn, attempt);
}
