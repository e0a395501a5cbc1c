/*
 * Works out a writer's quota from the limits and from measurements of the disk.
 *
 * A writer publishes, on its write lock, the size to which its dataset may grow. The writers of
 * other datasets count whatever it has not yet written of that as being in use.
 */
#include "cachestore/space/quota.h"

#include <fcntl.h>
#include <pthread.h>
#include <string.h>
#include <sys/file.h>
#include <sys/param.h>
#include <unistd.h>

#include "cachestore/host/base/format.h"
#include "cachestore/host/base/io.h"
#include "cachestore/host/read/large.h"
#include "cachestore/write/pack_writer.h"
#include "cachestore/write/write_lock.h"

/* Other programs write to the disk too, so its free space is measured again after this much. */
#define CHECK_BYTES (8 << 20)
/* A writer has a pack open for each of two alignments, and those two end up partly filled. */
#define PARTIAL_PACKS 2

void cs_quota_init(struct cs_quota *quota, const struct cs_dataset *dataset,
		   const struct cs_index *index, struct cs_limits limits, int write_lock)
{
	*quota = (struct cs_quota){
		.dataset = dataset,
		.limits = limits,
		.write_lock = write_lock,
		.index_bytes = index ? index->map_length : 0,
		.dataset_bytes = index ? index->totals.bytes : 0,
		.lock = PTHREAD_MUTEX_INITIALIZER,
	};
	quota->pack_size = cs_pack_writer_pack_size(quota->dataset_bytes);
}

struct other_quotas {
	const struct cs_dataset *except;
	uint64_t unwritten;
};

static int add_other_quota(const char *name, void *arg)
{
	struct other_quotas *others = arg;
	const struct cs_cache *cache = others->except->cache;
	uint64_t final_size, size;

	if (strcmp(name, others->except->name) == 0)
		return 0;
	final_size = cs_write_lock_get_quota(cache->dir, name);
	if (final_size == 0)
		return 0;
	size = cs_disk_usage_of_dataset(cache, name);
	if (size < final_size)
		others->unwritten += final_size - size;
	return 0;
}

/*
 * Returns the size of the cache, plus what the writers of other datasets may yet add. Their quotas
 * are read first, so that what they write meanwhile counts twice rather than not at all.
 */
static int64_t cache_in_use(const struct cs_dataset *dataset)
{
	struct other_quotas others = { .except = dataset };
	char locks_dir[CS_PATH_MAX];

	cs_path(locks_dir, "%s/" CS_DIR_WRITE_LOCKS, dataset->cache->dir);
	cs_each_name(locks_dir, add_other_quota, &others);
	return (int64_t)(others.unwritten + cs_disk_usage_of_cache(dataset->cache));
}

static int64_t disk_headroom(const struct cs_quota *quota)
{
	return cs_disk_free(quota->dataset->cache, quota->limits.min_free) +
	       (int64_t)quota->nameless;
}

struct cs_headroom cs_quota_measure(const struct cs_quota *quota)
{
	const struct cs_dataset *dataset = quota->dataset;
	const struct cs_limits *limits = &quota->limits;
	/* A refill builds its index beside the old one, so room for a second is kept back. */
	const int64_t kept_back = CS_QUOTA_SLACK + (int64_t)quota->index_bytes;
	struct cs_headroom headroom;

	headroom.used = cs_disk_usage_of_dataset(dataset->cache, dataset->name);
	headroom.dataset = limits->dataset - kept_back - (int64_t)headroom.used;
	headroom.cache = limits->cache - kept_back;
	if (limits->cache < CS_UNLIMITED)
		headroom.cache -= cache_in_use(dataset);
	headroom.disk = disk_headroom(quota);
	return headroom;
}

int64_t cs_quota_headroom(const struct cs_quota *quota)
{
	struct cs_headroom headroom;

	if (!quota || MIN(quota->limits.dataset, quota->limits.cache) == CS_UNLIMITED)
		return CS_UNLIMITED;
	headroom = cs_quota_measure(quota);
	return MIN(headroom.dataset, headroom.cache);
}

/* Packs are sized for the part of the dataset that will be cached once it has grown. */
static uint64_t pack_size_for(const struct cs_quota *quota, const struct cs_headroom *headroom,
			      int64_t growth)
{
	const uint64_t grown = headroom->used + MAX(growth, 0);

	return cs_pack_writer_pack_size(MIN(quota->dataset_bytes, grown));
}

/* Returns what the packs that hold `bytes` take on the disk beyond their content. */
static int64_t overhead_of(const struct cs_quota *quota, const struct cs_headroom *headroom,
			   int64_t bytes)
{
	const int64_t full_packs = MAX(bytes, 0) / (int64_t)pack_size_for(quota, headroom, bytes);

	return (full_packs + PARTIAL_PACKS) * CS_FILE_OVERHEAD;
}

/* Returns the space that still leaves `wanted` for files once its overhead has been taken off. */
static int64_t with_overhead(const struct cs_quota *quota, const struct cs_headroom *headroom,
			     uint64_t wanted)
{
	/* The overhead is later worked out from this larger amount, which may need more packs. */
	const int64_t margin = 2 * CS_FILE_OVERHEAD;
	const int64_t bytes = (int64_t)MIN(wanted, (uint64_t)CS_UNLIMITED);

	if (bytes == 0)
		return 0;
	return bytes + overhead_of(quota, headroom, bytes) + margin;
}

uint64_t cs_quota_shortage(const struct cs_quota *quota, uint64_t wanted)
{
	const struct cs_headroom headroom = cs_quota_measure(quota);
	const int64_t needed = with_overhead(quota, &headroom, wanted);
	const int64_t growth = MIN(needed, headroom.dataset);
	const bool will_grow = growth > CS_QUOTA_SLACK || (wanted > 0 && needed < headroom.dataset);
	int64_t available;

	/* A disk that others have filled is no reason to evict, unless the dataset will grow. */
	if (will_grow)
		available = MIN(headroom.cache, headroom.disk);
	else
		available = headroom.cache + CS_QUOTA_SLACK / 2;
	return MAX(growth - available, 0);
}

static enum cs_limit tightest_limit(const struct cs_headroom *headroom)
{
	if (headroom->dataset <= headroom->cache && headroom->dataset <= headroom->disk)
		return CS_LIMIT_DATASET;
	return headroom->cache <= headroom->disk ? CS_LIMIT_CACHE : CS_LIMIT_DISK;
}

static int acquire_locked(struct cs_quota *quota, uint64_t wanted)
{
	const struct cs_headroom headroom = cs_quota_measure(quota);
	const int64_t available = MIN(MIN(headroom.dataset, headroom.cache), headroom.disk);
	const int64_t needed = with_overhead(quota, &headroom, wanted);
	const int64_t growth = MIN(available, needed);
	/* Writers compete only under --cache-size. Without that, one may use all that there is. */
	const int64_t granted = quota->limits.cache < CS_UNLIMITED ? growth : available;

	quota->tightest = tightest_limit(&headroom);
	quota->pack_size = pack_size_for(quota, &headroom, available);
	quota->left = granted - overhead_of(quota, &headroom, granted);
	quota->unchecked = 0;
	return cs_write_lock_set_quota(quota->write_lock, headroom.used + MAX(growth, 0));
}

int cs_quota_acquire(struct cs_quota *quota, uint64_t wanted)
{
	char locks_dir[CS_PATH_MAX];
	int fd, rc;

	/* A lock on the directory keeps two writers from acquiring the same space. */
	cs_path(locks_dir, "%s/" CS_DIR_WRITE_LOCKS, quota->dataset->cache->dir);
	fd = cs_open_locked(locks_dir, O_RDONLY, LOCK_EX);
	if (fd < 0)
		return fd;
	rc = acquire_locked(quota, wanted);
	close(fd);
	return rc;
}

/* Now and then, cuts the quota down to what the disk still has. The caller holds the lock. */
static void check_disk_if_due(struct cs_quota *quota, int64_t reserving)
{
	int64_t disk_free;

	quota->unchecked += reserving;
	if (quota->unchecked < CHECK_BYTES)
		return;
	quota->unchecked = 0;
	disk_free = disk_headroom(quota);
	if (disk_free < quota->left) {
		quota->left = disk_free;
		quota->tightest = CS_LIMIT_DISK;
	}
}

/* A large file lies on a single drive, so the sum of the drives' free space is of no use to it. */
static bool fits_a_drive(const struct cs_quota *quota, uint64_t bytes)
{
	const struct cs_cache *cache = quota->dataset->cache;

	if (bytes < CS_LARGE_MIN || cache->drive_count == 1 || quota->nameless > 0)
		return true;
	return (int64_t)bytes <= cs_disk_free_in_one(cache, quota->limits.min_free);
}

bool cs_quota_reserve(struct cs_quota *quota, uint64_t bytes)
{
	bool fits = false;

	pthread_mutex_lock(&quota->lock);
	if ((int64_t)bytes <= quota->left)
		check_disk_if_due(quota, (int64_t)bytes);
	if ((int64_t)bytes > quota->left) {
		quota->reached = quota->tightest;
	} else if (!fits_a_drive(quota, bytes)) {
		quota->reached = CS_LIMIT_DISK;
	} else {
		quota->left -= (int64_t)bytes;
		fits = true;
	}
	pthread_mutex_unlock(&quota->lock);
	return fits;
}

void cs_quota_release(struct cs_quota *quota, int64_t bytes)
{
	pthread_mutex_lock(&quota->lock);
	quota->left += bytes;
	pthread_mutex_unlock(&quota->lock);
}

void cs_quota_overdraw(struct cs_quota *quota, uint64_t bytes)
{
	cs_quota_release(quota, -(int64_t)bytes);
}

void cs_quota_note_refusal(struct cs_quota *quota)
{
	pthread_mutex_lock(&quota->lock);
	quota->reached = quota->tightest;
	pthread_mutex_unlock(&quota->lock);
}

void cs_quota_note_full_drive(struct cs_quota *quota)
{
	pthread_mutex_lock(&quota->lock);
	quota->reached = CS_LIMIT_DISK;
	pthread_mutex_unlock(&quota->lock);
}

int64_t cs_quota_left(struct cs_quota *quota)
{
	int64_t left;

	pthread_mutex_lock(&quota->lock);
	left = quota->left;
	pthread_mutex_unlock(&quota->lock);
	return left;
}
