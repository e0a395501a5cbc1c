/* The job's side of its counts: it maps the launcher's file, and adds to it. */
#include "cachestore/host/runtime/job_stats.h"

#include <sched.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "cachestore/host/base/io.h"
#include "cachestore/host/base/sys.h"

/*
 * The path names a descriptor of the launcher, under /proc. If the job outlives the launcher, it
 * may come to name a descriptor of some other process. So this accepts only a regular file that is
 * in no directory, and has the right size and magic number.
 */
struct cs_job_stats *cs_job_stats_open(const char *path)
{
	struct cs_job_stats *stats;
	struct stat st;

	if (sys_stat(AT_FDCWD, path, &st, 0) != 0 || !S_ISREG(st.st_mode) || st.st_nlink > 0)
		return NULL;
	if (cs_map((void **)&stats, path, sizeof(*stats), PROT_READ | PROT_WRITE) != 0)
		return NULL;
	if (stats->magic != CS_JOB_STATS_MAGIC) {
		SYS(munmap, stats, sizeof(*stats));
		return NULL;
	}
	return stats;
}

void cs_job_stats_count(struct cs_job_stats *stats, bool hit, uint64_t bytes)
{
	struct cs_job_stats_stripe *stripe =
		&stats->stripes[(unsigned)sched_getcpu() % CS_JOB_STATS_STRIPES];

	atomic_fetch_add_explicit(&stripe->files[hit], 1, memory_order_relaxed);
	atomic_fetch_add_explicit(&stripe->bytes[hit], bytes, memory_order_relaxed);
}
