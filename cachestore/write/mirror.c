/*
 * Keeps the mirror of a dataset up to date. Each layer of the index is copied only when it has
 * changed, since it can be large.
 */
#include "cachestore/write/mirror.h"

#include <unistd.h>

#include "cachestore/host/base/format.h"
#include "cachestore/host/base/io.h"
#include "cachestore/host/read/drives.h"
#include "cachestore/host/read/pin.h"
#include "cachestore/util/fs.h"
#include "cachestore/write/bases.h"
#include "cachestore/write/dataset_file.h"

static int copy_layer(const char *path, const struct cs_layer *layer)
{
	return cs_install(path, layer->tree.map, layer->length, layer->length, 0);
}

/*
 * Removes the mirror's index, which was `found` there, and every base but one that `index` can use.
 * `found` is closed, and is zeroed if it could not be opened. Returns 1 if such a base is left, 0
 * if none is, or an error.
 */
static int remove_outdated(const struct cs_dataset *mirror, const struct cs_index *found,
			   const struct cs_index *index)
{
	const uint64_t base_id = index->base.snapshot_id;
	const bool keeps_base = cs_index_has_delta(index) && found->base.snapshot_id == base_id;
	char path[CS_PATH_MAX], base_path[CS_PATH_MAX];
	int rc;

	cs_pin_published_path(path, mirror);
	if (keeps_base && !cs_index_has_delta(found))
		rc = cs_rename(path, cs_index_base_path(base_path, mirror, base_id), 0);
	else
		rc = cs_remove(path);
	if (rc == 0)
		rc = cs_bases_remove_others(mirror, keeps_base ? base_id : 0);
	if (rc < 0)
		return rc;
	return keeps_base ? 1 : 0;
}

static int copy_index(const struct cs_dataset *mirror, const struct cs_index *index, bool has_base)
{
	char path[CS_PATH_MAX];
	int rc = 0;

	if (!cs_index_has_delta(index))
		return copy_layer(cs_pin_published_path(path, mirror), &index->base);
	if (!has_base)
		rc = copy_layer(cs_index_base_path(path, mirror, index->base.snapshot_id),
				&index->base);
	return rc < 0 ? rc : copy_layer(cs_pin_published_path(path, mirror), &index->delta);
}

static int write_mirror(const struct cs_dataset *mirror, const struct cs_index *index)
{
	struct cs_index found;
	int kept, rc;

	if (cs_index_open(&found, mirror) != 0)
		found = (struct cs_index){ 0 };
	cs_index_close(&found);
	if (found.snapshot_id == index->snapshot_id)
		return cs_dataset_write(mirror);

	/*
	 * The old index is removed first. If a later step fails, a mirror without an index is safer
	 * than one with an outdated index. And the drive never needs space for both.
	 */
	kept = remove_outdated(mirror, &found, index);
	if (kept < 0)
		return kept;
	rc = cs_dataset_write(mirror);
	return rc < 0 ? rc : copy_index(mirror, index, kept > 0);
}

static void remove_mirror(const struct cs_dataset *mirror)
{
	static const char *const names[] = { CS_FILE_INDEX, CS_FILE_DATASET, CS_FILE_DATASET_COPY };
	char path[CS_PATH_MAX];

	for (size_t i = 0; i < sizeof(names) / sizeof(*names); i++)
		unlink(cs_path(path, "%s/%s", mirror->dir, names[i]));
	cs_bases_remove_others(mirror, 0);
}

void cs_mirror_describe(struct cs_dataset *mirror, const struct cs_dataset *dataset, unsigned drive)
{
	*mirror = *dataset;
	cs_drive_path(mirror->dir, dataset, drive, "", "");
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
	struct cs_dataset mirror;

	*drive = cs_mirror_drive(dataset);
	if (dataset->cache->drive_count <= 1)
		return 0;
	/* Another drive may once have been the second, and nothing keeps its mirror up to date. */
	for (unsigned other = 1; other < dataset->cache->drive_count; other++) {
		cs_mirror_describe(&mirror, dataset, other);
		if (other != *drive)
			remove_mirror(&mirror);
	}
	cs_mirror_describe(&mirror, dataset, *drive);
	return write_mirror(&mirror, index);
}
