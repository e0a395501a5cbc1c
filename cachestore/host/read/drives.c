/* Builds the paths of a dataset's files on each drive, and finds the drive that has a file. */
#include "cachestore/host/read/drives.h"

#include <unistd.h>

#include "cachestore/host/base/format.h"
#include "cachestore/host/base/sys.h"

char *cs_drive_path(char out[CS_PATH_MAX], const struct cs_dataset *dataset, unsigned drive,
		    const char *dir, const char *name)
{
	const char *slash = *name ? "/" : "";

	if (drive == 0)
		return cs_path(out, "%s/%s%s%s", dataset->dir, dir, slash, name);
	return cs_path(out, "%s/" CS_DIR_DATASETS "/%s/%s%s%s", dataset->cache->drives[drive],
		       dataset->name, dir, slash, name);
}

unsigned cs_drive_find(const struct cs_dataset *dataset, uint64_t number, const char *dir,
		       const char *name)
{
	const unsigned last = dataset->cache->drive_count - 1;
	char path[CS_PATH_MAX];

	/* The last drive is not looked at, so a cache of one drive costs no system call. */
	for (unsigned attempt = 0; attempt < last; attempt++) {
		const unsigned drive = cs_drive_at(dataset, number, attempt);

		if (sys_access(cs_drive_path(path, dataset, drive, dir, name), F_OK) == 0)
			return drive;
	}
	return cs_drive_at(dataset, number, last);
}
