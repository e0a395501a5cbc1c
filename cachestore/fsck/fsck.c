/*
 * Checks each kind of metadata file in turn, for `larder verify`.
 *
 * Almost every file can be made again from the source, so the usual repair is to discard the file
 * and leave the rest to the next fill. A check that does not repair holds no write lock. So it must
 * not mistake the work of a running fill for damage, and several checks here allow for that.
 */
#include "cachestore/fsck/fsck.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "cachestore/host/base/format.h"
#include "cachestore/host/base/io.h"
#include "cachestore/host/read/drives.h"
#include "cachestore/host/read/pack.h"
#include "cachestore/host/read/pin.h"
#include "cachestore/read/index_query.h"
#include "cachestore/space/fill_stats.h"
#include "cachestore/write/cache_admin.h"
#include "cachestore/write/dataset_file.h"
#include "cachestore/write/drive_files.h"
#include "cachestore/write/drive_list_update.h"
#include "cachestore/write/mirror.h"
#include "cachestore/write/pack_files.h"
#include "cachestore/write/slot_update.h"
#include "cachestore/write/write_lock.h"

/* The argument for the checks that cs_drive_each() calls. */
struct dataset_check {
	struct cs_fsck *fsck;
	const struct cs_dataset *dataset;
};

/*
 * An unknown version counts as damage too. A newer Larder would have changed the version in the
 * `dataset` file before that of any other file in the dataset.
 */
static bool is_damage(int rc)
{
	return rc == -EBADMSG || rc == -EPROTO || rc == -EIO;
}

/*
 * Handles `rc`, the result of checking the file at `path`. A damaged file is reported, and a repair
 * removes it. Any other result is returned as it is.
 */
static int discard_if_damaged(struct cs_fsck *fsck, const char *path, int rc)
{
	if (!is_damage(rc))
		return rc;
	fsck->found(fsck, path);
	return fsck->repairs ? cs_drive_remove(path) : 0;
}

static char *file_path(char path[CS_PATH_MAX], const struct cs_dataset *dataset, const char *name)
{
	return cs_path(path, "%s/%s", dataset->dir, name);
}

int cs_fsck_cache(struct cs_fsck *fsck, const char *cache)
{
	char path[CS_PATH_MAX];
	const int rc = cs_cache_check(cache);

	if (rc != -EBADMSG && rc != -ENOENT)
		return rc;
	fsck->found(fsck, cs_path(path, "%s/" CS_FILE_CACHE, cache));
	return fsck->repairs ? cs_cache_prepare(cache) : 0;
}

int cs_fsck_dataset(struct cs_fsck *fsck, struct cs_dataset *dataset, const struct cs_cache *cache,
		    const char *name)
{
	/* Both reads go to `dataset`, so the main file is read second, to be the one that stays. */
	const int copy_rc = cs_dataset_read_copy(dataset, cache, name);
	int rc = cs_dataset_read(dataset, cache, name);
	char path[CS_PATH_MAX];

	/* A newer Larder may have written the main file, unless the copy is in our own version. */
	if (rc == -EPROTO && copy_rc != 0)
		return rc;
	if (is_damage(rc)) {
		fsck->found(fsck, file_path(path, dataset, CS_FILE_DATASET));
		rc = cs_dataset_read_copy(dataset, cache, name);
	} else if (rc == 0 && is_damage(copy_rc)) {
		fsck->found(fsck, file_path(path, dataset, CS_FILE_DATASET_COPY));
	} else {
		return rc;
	}
	if (rc != 0 || !fsck->repairs)
		return rc;
	rc = cs_dataset_write(dataset);
	if (rc != 0)
		return rc;
	return cs_cache_announce(cache->dir);
}

/* Checks the whole of the index at `path`, with its base. A missing file is not an error. */
static int check_index_at(const char *path, const struct cs_dataset *dataset)
{
	const int fd = cs_open(path, O_RDONLY);
	struct cs_index index = { 0 };
	int rc;

	if (fd < 0)
		return fd == -ENOENT ? 0 : fd;
	rc = cs_index_map(&index, dataset, fd);
	if (rc == 0)
		rc = cs_index_verify(&index);
	/* A fill removes a base only after the indexes that need it. */
	if (rc == -ESTALE)
		rc = cs_pin_is_at(fd, path) ? -EBADMSG : 0;
	cs_index_close(&index);
	close(fd);
	return rc;
}

/* Returns the snapshot id of the base of the index at `path`, or 0 unless that is a valid delta. */
static uint64_t base_of_valid_delta(const char *path, const struct cs_dataset *dataset)
{
	const int fd = cs_open(path, O_RDONLY);
	uint64_t base_id;

	if (fd < 0)
		return 0;
	if (cs_index_read_base_id(dataset, fd, &base_id) < 0 || cs_index_verify_file(fd) < 0)
		base_id = 0;
	close(fd);
	return base_id;
}

/*
 * Works like discard_if_damaged(), for an index, but reports its base if the damage is there. A
 * repair still removes the index, after which nothing keeps the base.
 */
static int discard_index_if_damaged(struct cs_fsck *fsck, const struct cs_dataset *dataset,
				    const char *path, int rc)
{
	char base_path[CS_PATH_MAX];
	uint64_t base_id;

	if (!is_damage(rc))
		return rc;
	base_id = base_of_valid_delta(path, dataset);
	fsck->found(fsck, base_id ? cs_index_base_path(base_path, dataset, base_id) : path);
	return fsck->repairs ? cs_drive_remove(path) : 0;
}

static int check_retired_index(const char *path, const char *name, void *arg)
{
	const struct dataset_check *check = arg;
	const int rc = check_index_at(path, check->dataset);

	(void)name;
	return discard_index_if_damaged(check->fsck, check->dataset, path, rc);
}

static int check_pack_header(const char *path, const char *name, void *arg)
{
	const uint32_t number = cs_pack_number_of(name);
	const struct dataset_check *check = arg;
	struct cs_pack pack;
	struct stat st;
	int rc;

	if (number == CS_PACK_NONE)
		return 0;
	/* A writer may have just removed the pack, or created it and not yet written its header. */
	if (stat(path, &st) != 0 || st.st_size == 0)
		return 0;
	rc = cs_pack_open_at(&pack, check->dataset, number, path);
	if (rc == -ENOENT)
		return 0;
	if (rc == 0)
		close(pack.fd);
	return discard_if_damaged(check->fsck, path, rc);
}

/*
 * Returns whether a file of the mirror is lost. A fill removes the mirror's index for a moment
 * while it replaces that, so a file counts as lost only if it is missing while we hold the write
 * lock.
 */
static bool is_lost(const struct cs_fsck *fsck, const struct cs_dataset *dataset, const char *path)
{
	int write_lock;
	bool is_missing;

	if (access(path, F_OK) == 0)
		return false;
	if (fsck->repairs)
		return true;
	write_lock = cs_write_lock_try(dataset->cache->dir, dataset->name);
	if (write_lock < 0)
		return false;
	is_missing = access(path, F_OK) != 0;
	close(write_lock);
	return is_missing;
}

static int check_mirror_file(struct cs_fsck *fsck, const struct cs_dataset *mirror, unsigned drive,
			     const char *name)
{
	char path[CS_PATH_MAX];

	cs_drive_path(path, mirror, drive, name, "");
	if (is_lost(fsck, mirror, path))
		return discard_if_damaged(fsck, path, -EBADMSG);
	if (strcmp(name, CS_FILE_INDEX) == 0)
		return discard_index_if_damaged(fsck, mirror, path, check_index_at(path, mirror));
	return discard_if_damaged(fsck, path, cs_dataset_check_at(path));
}

static int check_mirror(struct cs_fsck *fsck, const struct cs_dataset *dataset)
{
	static const char *const names[] = { CS_FILE_INDEX, CS_FILE_DATASET, CS_FILE_DATASET_COPY };
	const unsigned drive = cs_mirror_drive(dataset);
	struct cs_dataset mirror;
	int rc = 0;

	/* The mirror may be on a drive that is away, and a cache of one drive has none. */
	if (dataset->cache->may_lack_drives || drive >= dataset->cache->drive_count)
		return 0;
	cs_mirror_describe(&mirror, dataset, drive);
	/* A drive that has only just been added has no mirror yet. */
	if (access(mirror.dir, F_OK) != 0)
		return 0;
	for (size_t i = 0; rc == 0 && i < sizeof(names) / sizeof(*names); i++)
		rc = check_mirror_file(fsck, &mirror, drive, names[i]);
	return rc;
}

/*
 * A damaged drive list is reported but not removed, because it may be the only sign that the cache
 * has other drives. The next fill replaces it.
 */
static void check_drive_lists(struct cs_fsck *fsck, const struct cs_cache *cache)
{
	char path[CS_PATH_MAX];

	for (unsigned drive = 0; drive < cache->drive_count; drive++)
		if (cs_drive_list_check(path, cache->drives[drive]) < 0)
			fsck->found(fsck, path);
}

uint64_t cs_fsck_segment_end(uint64_t id)
{
	return id - id % CS_SEGMENT_SLOTS + CS_SEGMENT_SLOTS;
}

int cs_fsck_segment(struct cs_fsck *fsck, struct cs_slots *slots, uint64_t id)
{
	const int rc = cs_slots_map(slots, id);
	char path[CS_PATH_MAX];

	if (rc == 0)
		return 1;
	cs_slots_segment_path(path, slots, id / CS_SEGMENT_SLOTS);
	return discard_if_damaged(fsck, path, rc);
}

/* Returns whether the latest index has used an id. If it cannot be read, it may have. */
static bool is_id_assigned(const struct cs_dataset *dataset, uint64_t id)
{
	struct cs_index index;
	bool is_assigned;

	if (cs_index_open(&index, dataset) != 0)
		return true;
	is_assigned = id < index.next_id;
	cs_index_close(&index);
	return is_assigned;
}

/* Returns whether the slot of an unused id has a location. A repair empties such a slot. */
static bool check_unused_slot(const struct cs_fsck *fsck, struct cs_slots *slots, uint64_t id)
{
	const struct cs_slot empty = { .pack = CS_PACK_NONE };
	struct cs_slot slot;

	if (cs_slots_get(slots, id, &slot) < 0)
		return false;
	if (slot.pack == CS_PACK_NONE && slot.offset == 0)
		return false;
	/* A fill may have published a newer index, and used the id, since we opened ours. */
	if (is_id_assigned(slots->dataset, id))
		return false;
	if (fsck->repairs)
		cs_slots_swap(slots, id, slot, empty);
	return true;
}

/*
 * Checks that the slots from `next_id` to the end of its segment are empty. If one is not, the file
 * that later gets its id would seem to be cached, and readers would get another file's bytes.
 */
static int check_unused_slots(struct cs_fsck *fsck, const struct cs_dataset *dataset,
			      uint64_t next_id)
{
	struct cs_slots slots = { 0 };
	char path[CS_PATH_MAX];
	bool is_damaged = false;
	int rc = cs_slots_open(&slots, dataset, next_id, fsck->repairs);

	if (rc < 0)
		return rc;
	/* The segment need not exist yet. If it is not mapped, the loop finds nothing. */
	cs_slots_map(&slots, next_id);
	for (uint64_t id = next_id; id < cs_fsck_segment_end(next_id); id++)
		if (check_unused_slot(fsck, &slots, id))
			is_damaged = true;
	if (is_damaged) {
		fsck->found(fsck, cs_slots_segment_path(path, &slots, next_id / CS_SEGMENT_SLOTS));
		if (fsck->repairs)
			rc = cs_slots_sync(&slots);
	}
	cs_slots_close(&slots);
	return rc;
}

/* Checks the metadata that does not depend on the published index. */
static int check_other_metadata(struct cs_fsck *fsck, const struct cs_dataset *dataset)
{
	struct dataset_check check = { .fsck = fsck, .dataset = dataset };
	const int counter_rc = cs_pack_counter_check(dataset);
	char path[CS_PATH_MAX];
	int rc = discard_if_damaged(fsck, file_path(path, dataset, CS_FILE_COUNTER), counter_rc);

	if (is_damage(counter_rc))
		fsck->needs_rebuild = true;
	if (rc == 0 && cs_fill_stats_is_damaged(dataset)) {
		file_path(path, dataset, CS_FILE_FILL_STATS);
		rc = discard_if_damaged(fsck, path, -EBADMSG);
	}
	check_drive_lists(fsck, dataset->cache);
	if (rc == 0)
		rc = check_mirror(fsck, dataset);
	if (rc == 0)
		rc = cs_drive_each(dataset, CS_DIR_RETIRED, check_retired_index, &check);
	if (rc == 0)
		rc = cs_drive_each(dataset, CS_DIR_PACKS, check_pack_header, &check);
	return rc;
}

/* Checks the published index. `pin` is what cs_pin_open() returned for it. */
static int check_pinned_index(const struct cs_index *index, int pin)
{
	/* A dataset always has an index, so one that is gone counts as damage. */
	if (pin == -ESTALE)
		return -EBADMSG;
	if (pin < 0)
		return pin;
	return cs_index_verify(index);
}

int cs_fsck_metadata(struct cs_fsck *fsck, const struct cs_dataset *dataset, struct cs_index *index,
		     int *pin)
{
	const int fd = cs_pin_open(index, dataset, 0);
	const int index_rc = check_pinned_index(index, fd);
	char path[CS_PATH_MAX];
	int rc = discard_index_if_damaged(fsck, dataset, cs_pin_published_path(path, dataset),
					  index_rc);

	if (is_damage(index_rc))
		fsck->needs_rebuild = true;
	if (rc == 0)
		rc = check_other_metadata(fsck, dataset);
	if (rc != 0 || index_rc != 0)
		goto close_index;
	rc = check_unused_slots(fsck, dataset, index->next_id);
	if (rc != 0)
		goto close_index;
	*pin = fd;
	return 1;

close_index:
	if (fd >= 0)
		close(fd);
	cs_index_close(index);
	return rc;
}
