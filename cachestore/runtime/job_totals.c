/*
 * Makes and sums a job's counts. They are in a memfd, which the job's processes open through /proc.
 */
#include "cachestore/runtime/job_totals.h"

#include <errno.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

#include "cachestore/host/base/io.h"

int cs_job_stats_create(struct cs_job_stats **out, char path[CS_JOB_STATS_PATH_MAX])
{
	const int fd = memfd_create("larder-receipt", MFD_CLOEXEC);
	int rc;

	if (fd < 0)
		return -errno;
	snprintf(path, CS_JOB_STATS_PATH_MAX, "/proc/%d/fd/%d", getpid(), fd);
	rc = ftruncate(fd, sizeof(**out)) == 0
		     ? cs_map((void **)out, path, sizeof(**out), PROT_READ | PROT_WRITE)
		     : -errno;
	if (rc == 0)
		(*out)->magic = CS_JOB_STATS_MAGIC;
	else
		close(fd);
	return rc;
}

void cs_job_stats_add(struct cs_job_stats *stats, const struct cs_job_stats *more)
{
	for (int hits = 0; hits < 2; hits++) {
		const struct cs_opened opened = cs_job_stats_read(more, hits);

		stats->stripes->files[hits] += opened.files;
		stats->stripes->bytes[hits] += opened.bytes;
	}
}

struct cs_opened cs_job_stats_read(const struct cs_job_stats *stats, bool hits)
{
	struct cs_opened sum = { 0 };

	for (int i = 0; i < CS_JOB_STATS_STRIPES; i++) {
		sum.files += stats->stripes[i].files[hits];
		sum.bytes += stats->stripes[i].bytes[hits];
	}
	return sum;
}
