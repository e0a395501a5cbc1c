#include "cachestore/host/runtime/access_stats.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cachestore/host/base/format.h"
#include "cachestore/host/base/io.h"
#include "cachestore/host/runtime/run_dir.h"

#define USAGE_MAGIC UINT64_C(0x316573755244524c) /* "LRDRuse1" */

struct usage_head {
	uint64_t magic, seed;
	_Atomic uint64_t used_at;
};

struct stripe {
	_Alignas(64) _Atomic uint64_t counts[2]; /* misses, and hits */
	_Atomic uint64_t recent[CS_ACCESS_STATS_RECENT];
};

struct cs_access_stats_file {
	struct usage_head head;
	struct stripe stripes[CS_ACCESS_STATS_STRIPES];
};

static char *path_in_cache(char path[CS_PATH_MAX], const struct cs_dataset *dataset)
{
	return cs_run_path(path, dataset->cache->dir, dataset->name, CS_SUFFIX_ACCESS_STATS);
}

/* That directory serves all caches, so the dataset's name would not do. */
static char *spare_path(char path[CS_PATH_MAX], const struct cs_dataset *dataset)
{
	char dir[CS_PATH_MAX];

	if (cs_run_fallback_dir(dir) < 0)
		return NULL;
	return cs_path(path, "%s/%016" PRIx64 CS_SUFFIX_ACCESS_STATS, dir, dataset->seed);
}

static int map_file(struct cs_access_stats_file **out, const char *path, uint64_t seed, int prot)
{
	struct cs_access_stats_file *file;
	int rc = path ? cs_map((void **)&file, path, sizeof(*file), prot) : -EACCES;

	if (rc < 0)
		return rc;
	if (file->head.magic != USAGE_MAGIC || file->head.seed != seed) {
		munmap(file, sizeof(*file));
		return -EBADMSG;
	}
	*out = file;
	return 0;
}

static int open_or_make(struct cs_access_stats *usage, const char *path, uint64_t seed)
{
	const struct usage_head head = { USAGE_MAGIC, seed };
	int rc = map_file(&usage->file, path, seed, PROT_READ | PROT_WRITE);
	struct rlimit limit;

	/* Passing the limit on a file's size would raise a signal in the host program. */
	if ((rc != -ENOENT && rc != -EBADMSG) || getrlimit(RLIMIT_FSIZE, &limit) != 0 ||
	    limit.rlim_cur < sizeof(*usage->file))
		return rc;
	rc = cs_install(path, &head, sizeof(head), sizeof(*usage->file),
			rc == -ENOENT ? RENAME_NOREPLACE : 0);
	return rc < 0 && rc != -EEXIST ? rc
				       : map_file(&usage->file, path, seed, PROT_READ | PROT_WRITE);
}

int cs_access_stats_open(struct cs_access_stats *usage, const struct cs_dataset *dataset)
{
	char path[CS_PATH_MAX];
	int rc = map_file(&usage->file, path_in_cache(path, dataset), dataset->seed,
			  PROT_READ | PROT_WRITE);

	if (rc == 0 || (rc = cs_run_writable_dir(path, dataset->cache->dir)) < 0)
		return rc;
	if (cs_path_within(path, dataset->cache->dir))
		return open_or_make(usage, path_in_cache(path, dataset), dataset->seed);
	return open_or_make(usage, spare_path(path, dataset), dataset->seed);
}

static char *users_path(char path[CS_PATH_MAX], const struct cs_dataset *dataset)
{
	return cs_path(path, "%s/" CS_FILE_USERS, dataset->dir);
}

static int open_users(const struct cs_dataset *dataset)
{
	char path[CS_PATH_MAX];

	return cs_open(users_path(path, dataset), O_RDONLY);
}

int cs_access_stats_attend(const struct cs_dataset *dataset)
{
	const int fd = open_users(dataset);
	int rc;

	if (fd < 0)
		return fd;
	/* The file is empty. A read moves its access time, even for one who cannot write here. */
	cs_read_at(fd, &(char){ 0 }, 1, 0);
	rc = cs_mark_range(fd, F_RDLCK, 0, 1);
	if (rc == 0)
		return fd;
	close(fd);
	return rc;
}

void cs_access_stats_close(struct cs_access_stats *usage)
{
	if (usage->file)
		munmap(usage->file, sizeof(*usage->file));
	*usage = (struct cs_access_stats){ 0 };
}

void cs_access_stats_count(struct cs_access_stats *usage, uint64_t id, bool hit)
{
	struct stripe *stripe;
	uint64_t count;

	if (!usage->file)
		return;
	stripe = &usage->file->stripes[(unsigned)sched_getcpu() % CS_ACCESS_STATS_STRIPES];
	count = atomic_fetch_add_explicit(&stripe->counts[hit], 1, memory_order_relaxed);
	atomic_store_explicit(&stripe->recent[count % CS_ACCESS_STATS_RECENT], id,
			      memory_order_relaxed);
}

void cs_access_stats_touch(struct cs_access_stats *usage)
{
	if (usage->file)
		usage->file->head.used_at = cs_now();
}

bool cs_access_stats_any(const struct cs_dataset *dataset)
{
	int fd = open_users(dataset);
	const bool any = fd >= 0 && cs_marked_range(fd, 0, 1);

	if (fd >= 0)
		close(fd);
	return any;
}

static void add_counts(struct cs_counts *counts, const char *path, uint64_t seed)
{
	struct cs_access_stats_file *file;

	if (map_file(&file, path, seed, PROT_READ) != 0)
		return;
	for (int i = 0; i < CS_ACCESS_STATS_STRIPES; i++) {
		counts->misses += file->stripes[i].counts[false];
		counts->hits += file->stripes[i].counts[true];
	}
	counts->used_at = MAX(counts->used_at, file->head.used_at);
	munmap(file, sizeof(*file));
}

struct cs_counts cs_access_stats_read(const struct cs_dataset *dataset)
{
	struct cs_counts counts = { 0 };
	char path[CS_PATH_MAX];
	struct stat st;

	add_counts(&counts, path_in_cache(path, dataset), dataset->seed);
	add_counts(&counts, spare_path(path, dataset), dataset->seed);
	/* Others can write nothing here, but the kernel notes when they read that file. */
	if (cs_definition_get(&dataset->definition, CS_KEY_SHARE, NULL) &&
	    stat(users_path(path, dataset), &st) == 0 &&
	    cs_nanoseconds(st.st_atim) > cs_nanoseconds(st.st_mtim))
		counts.used_at = MAX(counts.used_at, cs_nanoseconds(st.st_atim));
	return counts;
}

unsigned cs_recent_opens_read(struct cs_recent_opens *trail, const struct cs_access_stats *usage)
{
	unsigned count = 0;

	for (int i = 0; usage->file && i < CS_ACCESS_STATS_STRIPES * CS_ACCESS_STATS_RECENT; i++) {
		const uint64_t id = usage->file->stripes[i / CS_ACCESS_STATS_RECENT]
					    .recent[i % CS_ACCESS_STATS_RECENT];

		if (id != trail->seen[i])
			trail->fresh[count++] = trail->seen[i] = id;
	}
	return count;
}
