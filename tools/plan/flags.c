/*
 * A plan counts only a dataset's own bytes, but --max-size also covers its index, its slots and the
 * padding in its packs. This estimates those from the number of files, and formats the flags.
 */
#include "tools/plan/flags.h"

#include <inttypes.h>
#include <stdio.h>
#include <sys/param.h>

#include "cachestore/host/base/format.h"
#include "cachestore/space/quota.h"
#include "cachestore/write/pack_writer.h"

#define PAGE_BYTES 4096
#define FILES_MAX (1ULL << 48)	   /* so that no estimate overflows */
#define SEGMENT_BYTES (1 << 20)	   /* of each CS_SEGMENT_SLOTS slots */
#define METADATA_BYTES (128 << 10) /* the small files that every dataset has */
#define INDEX_BYTES_PER_FILE 56
#define USUAL_FILE_SIZE (100 << 10)
#define ROUNDED_AMOUNT_MIN 1000 /* so that rounding changes an amount by a thousandth at most */

enum rounding {
	ROUND_DOWN,
	ROUND_UP
};

/* Returns the sample size of the dataset's first job that gives one, or else a guess. */
static uint64_t guess_file_size(const struct workload *workload, size_t dataset)
{
	for (size_t i = 0; i < workload->job_count; i++) {
		const struct workload_job *job = &workload->jobs[i];

		if (job->dataset == dataset && job->sample_size > 0)
			return job->sample_size;
	}
	return USUAL_FILE_SIZE;
}

/* The result is at least 1, and no more than the dataset has bytes. */
static uint64_t estimate_files(const struct workload *workload, size_t dataset)
{
	const uint64_t size = workload->datasets[dataset].size;
	const uint64_t most = MIN(size, FILES_MAX);
	uint64_t files = workload->datasets[dataset].files;

	if (files == 0)
		files = size / guess_file_size(workload, dataset);
	if (files == 0)
		return 1;
	return MIN(files, most);
}

/* Sizes vary around their mean, so the last page of a file is half full on average. */
static uint64_t padding_per_file(uint64_t mean_size)
{
	const uint64_t typical = mean_size - mean_size % PAGE_BYTES + PAGE_BYTES / 2;

	return cs_file_cost(typical) - typical;
}

uint64_t flags_overhead(const struct plan *plan, size_t dataset)
{
	const uint64_t cached = plan->caches[dataset];
	const uint64_t files = estimate_files(plan->workload, dataset);
	const uint64_t mean_size = plan->workload->datasets[dataset].size / files;
	/* A refill builds its index beside the old one. */
	const uint64_t indexes = 2 * files * INDEX_BYTES_PER_FILE;
	const uint64_t slots = (files / CS_SEGMENT_SLOTS + 1) * SEGMENT_BYTES;
	const uint64_t packs = cached / cs_pack_writer_pack_size(cached) * CS_FILE_OVERHEAD;
	const uint64_t padding = cached / mean_size * padding_per_file(mean_size);

	return indexes + slots + packs + padding + METADATA_BYTES + CS_QUOTA_SLACK;
}

/* Writes the amount in the largest unit in which it is exact, or nearly so. */
static struct short_text format_flag(const char *flag, uint64_t amount, enum rounding rounding)
{
	static const char *const units[] = { "", "K", "M", "G", "T", "P" };
	const size_t last_unit = sizeof(units) / sizeof(*units) - 1;
	struct short_text out;
	size_t unit;

	for (unit = 0; unit < last_unit; unit++) {
		const bool is_exact = amount % 1024 == 0;

		if (!is_exact && amount / 1024 < ROUNDED_AMOUNT_MIN)
			break;
		amount /= 1024;
		if (!is_exact && rounding == ROUND_UP)
			amount++;
	}
	snprintf(out.text, sizeof(out.text), "%s %" PRIu64 "%s", flag, amount, units[unit]);
	return out;
}

struct short_text flags_max_size(const struct plan *plan, size_t dataset)
{
	/* A whole dataset's jobs get no bandwidth, so a low estimate must not keep a file out. */
	if (plan_caches_whole(plan, dataset))
		return (struct short_text){ .text = "--max-size none" };
	return format_flag("--max-size", plan->caches[dataset] + flags_overhead(plan, dataset),
			   ROUND_UP);
}

/*
 * A job whose dataset is nearly whole needs next to no bandwidth, and at that rate one miss could
 * take hours. So whatever the plan leaves over is divided among the jobs that miss.
 */
uint64_t flags_margin(const struct plan *plan)
{
	uint64_t unused = plan->bandwidth, jobs_that_miss = 0;

	for (size_t job = 0; job < plan->workload->job_count; job++) {
		unused -= plan->bandwidths[job];
		if (plan->bandwidths[job] > 0)
			jobs_that_miss++;
	}
	return jobs_that_miss > 0 ? unused / jobs_that_miss : 0;
}

struct short_text flags_max_rate(uint64_t rate)
{
	return format_flag("--max-rate", rate, ROUND_DOWN);
}
