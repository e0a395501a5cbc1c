#include "cachestore/fsck/fsck.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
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

struct tour {
	struct cs_fsck *fsck;
	const struct cs_dataset *dataset;
};

/* A newer Larder would have changed the dataset's header first, so below that it is all damage. */
static bool is_damage(int rc)
{
	return rc == -EBADMSG || rc == -EPROTO || rc == -EIO;
}

/* Passes on any other error. */
static int condemn(struct cs_fsck *fsck, const char *path, int rc)
{
	if (!is_damage(rc))
		return rc;
	fsck->found(fsck, path);
	return fsck->repairs ? cs_drive_remove(path) : 0;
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
	const int copy = cs_dataset_read_copy(dataset, cache, name);
	int rc = cs_dataset_read(dataset, cache, name);
	char path[CS_PATH_MAX];

	if (is_damage(rc) && (rc != -EPROTO || copy == 0))
		fsck->found(fsck, cs_path(path, "%s/" CS_FILE_DATASET, dataset->dir));
	else if (rc == 0 && is_damage(copy))
		fsck->found(fsck, cs_path(path, "%s/" CS_FILE_DATASET_COPY, dataset->dir));
	else
		return rc;
	if (rc < 0)
		rc = cs_dataset_read_copy(dataset, cache, name);
	if (rc == 0 && fsck->repairs)
		rc = cs_dataset_write(dataset) ?: cs_cache_announce(cache->dir);
	return rc;
}

static int check_index_at(const char *path, const struct cs_dataset *dataset)
{
	struct cs_index index = { 0 };
	int rc, fd = cs_open(path, O_RDONLY);

	if (fd < 0)
		return fd == -ENOENT ? 0 : fd;
	rc = cs_index_map(&index, dataset, fd) ?: cs_index_verify(&index);
	cs_index_close(&index);
	close(fd);
	return rc;
}

static int audit_retired(const char *path, const char *name, void *arg)
{
	const struct tour *tour = arg;

	(void)name;
	return condemn(tour->fsck, path, check_index_at(path, tour->dataset));
}

static int audit_pack(const char *path, const char *name, void *arg)
{
	const uint32_t number = cs_pack_number_of(name);
	const struct tour *tour = arg;
	struct cs_pack pack;
	struct stat st;
	int rc;

	/* One that has only just been made has no header yet. */
	if (number == CS_PACK_NONE || stat(path, &st) != 0 || st.st_size == 0)
		return 0;
	rc = cs_pack_open_at(&pack, tour->dataset, number, path);
	if (rc == 0)
		close(pack.fd);
	return rc == -ENOENT ? 0 : condemn(tour->fsck, path, rc);
}

/* A fill takes the copy of the index away for a moment, so a gap counts only while none runs. */
static bool is_lost(const struct cs_fsck *fsck, const struct cs_dataset *dataset, const char *path)
{
	int write_lock = -1;
	bool lost;

	if (access(path, F_OK) == 0 ||
	    (!fsck->repairs &&
	     (write_lock = cs_write_lock_try(dataset->cache->dir, dataset->name)) < 0))
		return false;
	lost = access(path, F_OK) != 0;
	if (write_lock >= 0)
		close(write_lock);
	return lost;
}

static int audit_mirror(struct cs_fsck *fsck, const struct cs_dataset *dataset)
{
	static const char *const files[] = { CS_FILE_INDEX, CS_FILE_DATASET, CS_FILE_DATASET_COPY };
	const unsigned drive = cs_mirror_drive(dataset);
	char path[CS_PATH_MAX];
	int rc = 0;

	/* The copies may be on a drive that is away. One that has just been added has none yet. */
	if (dataset->cache->may_lack_drives || drive >= dataset->cache->drive_count ||
	    access(cs_drive_path(path, dataset, drive, "", ""), F_OK) != 0)
		return 0;
	for (size_t i = 0; rc == 0 && i < sizeof(files) / sizeof(*files); i++) {
		cs_drive_path(path, dataset, drive, files[i], "");
		rc = is_lost(fsck, dataset, path) ? -EBADMSG
		     : i == 0			  ? check_index_at(path, dataset)
						  : cs_dataset_check_at(path);
		rc = condemn(fsck, path, rc);
	}
	return rc;
}

/* A damaged copy stays until the next fill replaces it, as a sign that there are other drives. */
static void audit_rosters(struct cs_fsck *fsck, const struct cs_cache *cache)
{
	char path[CS_PATH_MAX];

	for (unsigned drive = 0; drive < cache->drive_count; drive++)
		if (cs_drive_list_check(path, cache->drives[drive]) < 0)
			fsck->found(fsck, path);
}

static char *segment_path(char path[CS_PATH_MAX], const struct cs_dataset *dataset, uint64_t id)
{
	return cs_path(path, "%s/" CS_DIR_SLOTS "/%08" PRIx64, dataset->dir, id / CS_SEGMENT_SLOTS);
}

uint64_t cs_fsck_segment_end(uint64_t id)
{
	return id - id % CS_SEGMENT_SLOTS + CS_SEGMENT_SLOTS;
}

int cs_fsck_segment(struct cs_fsck *fsck, struct cs_slots *slots, uint64_t id)
{
	const int rc = cs_slots_map(slots, id);
	char path[CS_PATH_MAX];

	return rc == 0 ? 1 : condemn(fsck, segment_path(path, slots->dataset, id), rc);
}

static uint64_t published_next_id(const struct cs_dataset *dataset)
{
	struct cs_index index;
	const uint64_t next_id = cs_index_open(&index, dataset) == 0 ? index.next_id : UINT64_MAX;

	cs_index_close(&index);
	return next_id;
}

/* A file that is added later would be taken for cached, with another's bytes. */
static int audit_unused_slots(struct cs_fsck *fsck, const struct cs_dataset *dataset,
			      uint64_t first)
{
	struct cs_slots slots = { 0 };
	char path[CS_PATH_MAX];
	bool damaged = false;
	int rc = cs_slots_open(&slots, dataset, first, fsck->repairs);

	if (rc < 0)
		return rc;
	cs_slots_map(&slots, first);
	for (uint64_t id = first; id < cs_fsck_segment_end(first); id++) {
		struct cs_slot slot;

		/* A fill may have given the id out since. */
		if (cs_slots_get(&slots, id, &slot) < 0 || (!slot.pack && !slot.offset) ||
		    id < published_next_id(dataset))
			continue;
		damaged = true;
		if (fsck->repairs)
			cs_slots_swap(&slots, id, slot, (struct cs_slot){ 0 });
	}
	if (damaged)
		fsck->found(fsck, segment_path(path, dataset, first));
	rc = damaged && fsck->repairs ? cs_slots_sync(&slots) : 0;
	cs_slots_close(&slots);
	return rc;
}

/* A fill that finds either of these missing starts afresh. */
static int audit_vital(struct cs_fsck *fsck, const struct cs_dataset *dataset, const char *file,
		       int rc)
{
	char path[CS_PATH_MAX];

	fsck->needs_listing |= is_damage(rc);
	return condemn(fsck, cs_path(path, "%s/%s", dataset->dir, file), rc);
}

static int audit_others(struct cs_fsck *fsck, const struct cs_dataset *dataset)
{
	struct tour tour = { fsck, dataset };
	char path[CS_PATH_MAX];
	int rc = audit_vital(fsck, dataset, CS_FILE_COUNTER, cs_pack_counter_check(dataset));

	if (rc == 0 && cs_fill_stats_is_damaged(dataset))
		rc = condemn(fsck, cs_path(path, "%s/" CS_FILE_FILL_STATS, dataset->dir), -EBADMSG);
	audit_rosters(fsck, dataset->cache);
	rc = rc ?: audit_mirror(fsck, dataset);
	rc = rc ?: cs_drive_each(dataset, CS_DIR_RETIRED, audit_retired, &tour);
	return rc ?: cs_drive_each(dataset, CS_DIR_PACKS, audit_pack, &tour);
}

int cs_fsck_records(struct cs_fsck *fsck, const struct cs_dataset *dataset, struct cs_index *index,
		    int *pin)
{
	const int fd = cs_pin_open(index, dataset, 0);
	const int found = fd == -ESTALE ? -EBADMSG : fd < 0 ? fd : cs_index_verify(index);
	int rc = audit_vital(fsck, dataset, CS_FILE_INDEX, found) ?: audit_others(fsck, dataset);

	if (rc == 0 && found == 0)
		rc = audit_unused_slots(fsck, dataset, index->next_id);
	if (rc == 0 && found == 0) {
		*pin = fd;
		return 1;
	}
	if (fd >= 0)
		close(fd);
	cs_index_close(index);
	return rc;
}
