/* Reads the counts that jobs keep. Jobs go on counting meanwhile, so a sum is only a sample. */
#include "cachestore/runtime/activity.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cachestore/util/fs.h"

bool cs_access_stats_any(const struct cs_dataset *dataset)
{
	char path[CS_PATH_MAX];
	const int fd = cs_open(cs_access_stats_users_path(path, dataset), O_RDONLY);
	const bool any = fd >= 0 && cs_locked_range(fd, 0, 1);

	if (fd >= 0)
		close(fd);
	return any;
}

static void add_counts(struct cs_counts *counts, const char *path, uint64_t seed)
{
	struct cs_access_stats_file *file;

	if (cs_access_stats_map(&file, path, seed, PROT_READ) != 0)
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

	add_counts(&counts, cs_access_stats_path(path, dataset), dataset->seed);
	add_counts(&counts, cs_access_stats_fallback_path(path, dataset), dataset->seed);
	/* Others can write nothing here, but the kernel notes when they read that file. */
	if (cs_definition_get(&dataset->definition, CS_KEY_SHARE, NULL) &&
	    stat(cs_access_stats_users_path(path, dataset), &st) == 0 &&
	    cs_nanoseconds(st.st_atim) > cs_nanoseconds(st.st_mtim))
		counts.used_at = MAX(counts.used_at, cs_nanoseconds(st.st_atim));
	return counts;
}

unsigned cs_recent_opens_read(struct cs_recent_opens *recent, const struct cs_access_stats *stats)
{
	unsigned count = 0;

	for (int i = 0; stats->file && i < CS_ACCESS_STATS_STRIPES * CS_ACCESS_STATS_RECENT; i++) {
		const uint64_t id = stats->file->stripes[i / CS_ACCESS_STATS_RECENT]
					    .recent[i % CS_ACCESS_STATS_RECENT];

		if (id != recent->seen[i])
			recent->fresh[count++] = recent->seen[i] = id;
	}
	return count;
}
