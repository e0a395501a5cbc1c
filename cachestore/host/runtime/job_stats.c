#include "cachestore/host/runtime/job_stats.h"

#include <errno.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cachestore/host/base/io.h"

#define RECEIPT_MAGIC UINT64_C(0x317063725244524c) /* "LRDRrcp1" */
#define STRIPES 63

struct cs_job_stats {
	uint64_t magic;
	struct {
		_Alignas(64) _Atomic uint64_t files[2]; /* misses, and hits */
		_Atomic uint64_t bytes[2];
	} stripes[STRIPES]; /* by processor */
};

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
		(*out)->magic = RECEIPT_MAGIC;
	else
		close(fd);
	return rc;
}

/* The path may outlive the launcher, and come to mean another process's descriptor. */
struct cs_job_stats *cs_job_stats_open(const char *path)
{
	struct cs_job_stats *receipt;
	struct stat st;

	if (stat(path, &st) != 0 || !S_ISREG(st.st_mode) || st.st_nlink > 0 ||
	    cs_map((void **)&receipt, path, sizeof(*receipt), PROT_READ | PROT_WRITE) != 0)
		return NULL;
	if (receipt->magic == RECEIPT_MAGIC)
		return receipt;
	munmap(receipt, sizeof(*receipt));
	return NULL;
}

void cs_job_stats_count(struct cs_job_stats *receipt, bool hit, uint64_t bytes)
{
	__auto_type stripe = &receipt->stripes[(unsigned)sched_getcpu() % STRIPES];

	atomic_fetch_add_explicit(&stripe->files[hit], 1, memory_order_relaxed);
	atomic_fetch_add_explicit(&stripe->bytes[hit], bytes, memory_order_relaxed);
}

void cs_job_stats_add(struct cs_job_stats *receipt, const struct cs_job_stats *more)
{
	for (int hits = 0; hits < 2; hits++) {
		const struct cs_opened opened = cs_job_stats_read(more, hits);

		receipt->stripes->files[hits] += opened.files;
		receipt->stripes->bytes[hits] += opened.bytes;
	}
}

struct cs_opened cs_job_stats_read(const struct cs_job_stats *receipt, bool hits)
{
	struct cs_opened sum = { 0 };

	for (int i = 0; i < STRIPES; i++) {
		sum.files += receipt->stripes[i].files[hits];
		sum.bytes += receipt->stripes[i].bytes[hits];
	}
	return sum;
}
