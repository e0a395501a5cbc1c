/*
 * Keeps the mirror of a dataset up to date. Each layer of the index is copied only when it has
 * changed, since it can be large.
 */
#include "cachestore/write/mirror.h"

#include <errno.h>
#include <unistd.h>

#include "cachestore/host/base/format.h"
#include "cachestore/host/base/io.h"
#include "cachestore/host/read/drives.h"
#include "cachestore/host/read/pin.h"
#include "cachestore/read/index_query.h"
#include "cachestore/util/fs.h"
#include "cachestore/write/bases.h"
#include "cachestore/write/dataset_file.h"

static int copy_layer(const char *path, const struct cs_layer *layer)
{
	return cs_install(path, layer->tree.map, layer->length, layer->length, 0);
}

/* What a mirror has of an index. */
enum mirror_state {
	MIRROR_HAS_NOTHING,
	MIRROR_IS_BASE,	 /* its index is whole, and is the base that the delta needs */
	MIRROR_HAS_BASE, /* its index is another delta over that base */
	MIRROR_IS_CURRENT,
};

static enum mirror_state compare(const struct cs_index *found, const struct cs_index *index)
{
	if (found->snapshot_id == index->snapshot_id)
		return MIRROR_IS_CURRENT;
	if (!cs_index_has_delta(index) || found->base.snapshot_id != index->base.snapshot_id)
		return MIRROR_HAS_NOTHING;
	/* No job reads a mirror, so damage in its base would otherwise outlast every delta. */
	if (cs_index_verify(found) < 0)
		return MIRROR_HAS_NOTHING;
	return cs_index_has_delta(found) ? MIRROR_HAS_BASE : MIRROR_IS_BASE;
}

static enum mirror_state examine(const struct cs_dataset *mirror, const struct cs_index *index)
{
	struct cs_index found;
	enum mirror_state state;

	if (cs_index_open(&found, mirror) != 0)
		return MIRROR_HAS_NOTHING;
	state = compare(&found, index);
	cs_index_close(&found);
	return state;
}

/* Removes the mirror's index, and every base but one that `index` can use. */
static int remove_outdated(const struct cs_dataset *mirror, enum mirror_state state,
			   const struct cs_index *index)
{
	const uint64_t kept_id = state == MIRROR_HAS_NOTHING ? 0 : index->base.snapshot_id;
	char path[CS_PATH_MAX], base_path[CS_PATH_MAX];
	int rc;

	cs_pin_published_path(path, mirror);
	if (state == MIRROR_IS_BASE)
		rc = cs_rename(path, cs_index_base_path(base_path, mirror, kept_id), 0);
	else
		rc = cs_remove(path);
	return rc < 0 ? rc : cs_bases_remove_others(mirror, kept_id);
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

static int write_mirror(const struct cs_dataset *mirror, enum mirror_state state,
			const struct cs_index *index)
{
	int rc;

	if (state == MIRROR_IS_CURRENT)
		return cs_dataset_write(mirror);

	/*
	 * The old index is removed first. If a later step fails, a mirror without an index is safer
	 * than one with an outdated index. And the drive never needs space for both.
	 */
	rc = remove_outdated(mirror, state, index);
	if (rc == 0)
		rc = cs_dataset_write(mirror);
	return rc < 0 ? rc : copy_index(mirror, index, state != MIRROR_HAS_NOTHING);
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
	cs_path(mirror->dir, "%s/" CS_DIR_DATASETS "/%s", dataset->cache->drives[drive],
		dataset->name);
}

unsigned cs_mirror_drive(const struct cs_dataset *dataset)
{
	char path[CS_PATH_MAX];

	for (unsigned drive = 1; drive < dataset->cache->drive_count; drive++)
		if (access(cs_drive_path(path, dataset, drive, "", ""), W_OK) == 0)
			return drive;
	return 1;
}

/* Removes the mirror from each drive but the home and `kept`. */
static void remove_mirrors_but(const struct cs_dataset *dataset, unsigned kept)
{
	struct cs_dataset mirror;

	for (unsigned drive = 1; drive < dataset->cache->drive_count; drive++) {
		cs_mirror_describe(&mirror, dataset, drive);
		if (drive != kept)
			remove_mirror(&mirror);
	}
}

void cs_mirror_remove(const struct cs_dataset *dataset)
{
	remove_mirrors_but(dataset, 0);
}

int cs_mirror_update(const struct cs_dataset *dataset, const struct cs_index *index,
		     unsigned *drive)
{
	struct cs_dataset mirror;
	enum mirror_state state;

	*drive = cs_mirror_drive(dataset);
	if (dataset->cache->drive_count <= 1)
		return 0;
	cs_mirror_describe(&mirror, dataset, *drive);
	state = examine(&mirror, index);
	if (state != MIRROR_IS_CURRENT && cs_index_verify(index) < 0)
		return -EBADMSG;
	/* Another drive may once have been the second, and nothing keeps its mirror up to date. */
	remove_mirrors_but(dataset, *drive);
	return write_mirror(&mirror, state, index);
}
