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

/* Other programs write to the disk too, so its free space is checked again after so much. */
#define CHECK_BYTES (8 << 20)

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

struct others {
	const struct cs_dataset *dataset;
	uint64_t unspent;
};

static int add_claim(const char *name, void *arg)
{
	struct others *others = arg;
	const struct cs_cache *cache = others->dataset->cache;
	const uint64_t claim = strcmp(name, others->dataset->name) == 0
				       ? 0
				       : cs_write_lock_get_quota(cache->dir, name);
	const uint64_t spent = claim > 0 ? cs_disk_usage_of_dataset(cache, name) : 0;

	others->unspent += claim - MIN(spent, claim);
	return 0;
}

/* Claims come first: what is written between the two counts twice, rather than not at all. */
static int64_t cache_in_use(const struct cs_dataset *dataset)
{
	struct others others = { dataset };
	char leases[CS_PATH_MAX];

	cs_each_name(cs_path(leases, "%s/" CS_DIR_WRITE_LOCKS, dataset->cache->dir), add_claim,
		     &others);
	return (int64_t)(others.unspent + cs_disk_usage_of_cache(dataset->cache));
}

struct cs_headroom cs_quota_measure(const struct cs_quota *quota)
{
	const struct cs_dataset *dataset = quota->dataset;
	const struct cs_limits *limits = &quota->limits;
	/* A refill builds its index beside the old one. */
	const int64_t reserve = CS_QUOTA_SLACK + (int64_t)quota->index_bytes;
	const uint64_t used = cs_disk_usage_of_dataset(dataset->cache, dataset->name);

	return (struct cs_headroom){
		.dataset = limits->dataset - reserve - (int64_t)used,
		.cache = limits->cache - reserve -
			 (limits->cache < CS_UNLIMITED ? cache_in_use(dataset) : 0),
		.disk = cs_disk_free(dataset->cache, limits->min_free),
		.used = used,
	};
}

int64_t cs_quota_headroom(const struct cs_quota *quota)
{
	struct cs_headroom headroom;

	if (!quota || MIN(quota->limits.dataset, quota->limits.cache) == CS_UNLIMITED)
		return CS_UNLIMITED;
	headroom = cs_quota_measure(quota);
	return MIN(headroom.dataset, headroom.cache);
}

static uint64_t pack_size_for(const struct cs_quota *quota, const struct cs_headroom *headroom,
			      int64_t growth)
{
	return cs_pack_writer_pack_size(MIN(quota->dataset_bytes, headroom->used + MAX(growth, 0)));
}

/* What the packs for so many bytes add to them. Two are never full. */
static int64_t overhead_of(const struct cs_quota *quota, const struct cs_headroom *headroom,
			   int64_t bytes)
{
	return (MAX(bytes, 0) / (int64_t)pack_size_for(quota, headroom, bytes) + 2) *
	       CS_FILE_OVERHEAD;
}

static int64_t with_overhead(const struct cs_quota *quota, const struct cs_headroom *headroom,
			     uint64_t wanted)
{
	const int64_t bytes = (int64_t)MIN(wanted, (uint64_t)CS_UNLIMITED);

	return bytes > 0 ? bytes + overhead_of(quota, headroom, bytes) + 2 * CS_FILE_OVERHEAD : 0;
}

uint64_t cs_quota_shortage(const struct cs_quota *quota, uint64_t wanted)
{
	const struct cs_headroom headroom = cs_quota_measure(quota);
	const int64_t growth = MIN(with_overhead(quota, &headroom, wanted), headroom.dataset);
	/* A disk that others have filled is no reason to evict, unless the dataset will grow. */
	const int64_t there = growth > CS_QUOTA_SLACK || (wanted > 0 && growth < headroom.dataset)
				      ? MIN(headroom.cache, headroom.disk)
				      : headroom.cache + CS_QUOTA_SLACK / 2;

	return MAX(growth - there, 0);
}

static int claim(struct cs_quota *quota, uint64_t wanted)
{
	const struct cs_headroom headroom = cs_quota_measure(quota);
	const int64_t there = MIN(MIN(headroom.dataset, headroom.cache), headroom.disk);
	/* Only the room in the cache is taken from others. */
	const int64_t bytes = quota->limits.cache < CS_UNLIMITED
				      ? MIN(there, with_overhead(quota, &headroom, wanted))
				      : there;

	quota->tightest = there == headroom.dataset ? CS_LIMIT_DATASET
			  : there == headroom.cache ? CS_LIMIT_CACHE
						    : CS_LIMIT_DISK;
	quota->pack_size = pack_size_for(quota, &headroom, there);
	quota->left = bytes - overhead_of(quota, &headroom, bytes);
	quota->unchecked = 0;
	return cs_write_lock_set_quota(
		quota->write_lock,
		headroom.used + MAX(MIN(bytes, with_overhead(quota, &headroom, wanted)), 0));
}

int cs_quota_acquire(struct cs_quota *quota, uint64_t wanted)
{
	char path[CS_PATH_MAX];
	int rc, lock = cs_open_locked(
			cs_path(path, "%s/" CS_DIR_WRITE_LOCKS, quota->dataset->cache->dir),
			O_RDONLY, LOCK_EX);

	if (lock < 0)
		return lock;
	rc = claim(quota, wanted);
	close(lock);
	return rc;
}

static void check_disk(struct cs_quota *quota)
{
	const int64_t spare = cs_disk_free(quota->dataset->cache, quota->limits.min_free);

	quota->unchecked = 0;
	if (spare < quota->left) {
		quota->left = spare;
		quota->tightest = CS_LIMIT_DISK;
	}
}

/* A large file is not spread, so the sum of the drives' room is no use to it. */
static bool fits_a_drive(const struct cs_quota *quota, uint64_t bytes)
{
	const struct cs_cache *cache = quota->dataset->cache;

	return bytes < CS_LARGE_MIN || cache->drive_count == 1 ||
	       (int64_t)bytes <= cs_disk_free_in_one(cache, quota->limits.min_free);
}

bool cs_quota_reserve(struct cs_quota *quota, uint64_t bytes)
{
	bool fits = false;

	pthread_mutex_lock(&quota->lock);
	if ((int64_t)bytes <= quota->left && (quota->unchecked += (int64_t)bytes) >= CHECK_BYTES)
		check_disk(quota);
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

int64_t cs_quota_left(struct cs_quota *quota)
{
	int64_t left;

	pthread_mutex_lock(&quota->lock);
	left = quota->left;
	pthread_mutex_unlock(&quota->lock);
	return left;
}
