#include "tools/plan/flags.h"

#include <inttypes.h>
#include <stdio.h>
#include <sys/param.h>

#include "cachestore/host/base/format.h"
#include "cachestore/space/quota.h"
#include "cachestore/write/pack_writer.h"

#define PAGE_BYTES 4096
#define FILES_MAX (1ULL << 48) /* so that nothing overflows */
#define SEGMENT_BYTES (1 << 20)
#define SMALL_FILES_BYTES (128 << 10)
#define INDEX_BYTES_PER_FILE 90
#define USUAL_FILE_SIZE (100 << 10)
#define UNITS_AT_LEAST 1000 /* so that rounding costs a thousandth at most */

static uint64_t count_files(const struct workload *workload, size_t dataset)
{
	const struct workload_dataset *it = &workload->datasets[dataset];

	if (it->files)
		return it->files;
	for (size_t i = 0; i < workload->job_count; i++)
		if (workload->jobs[i].dataset == dataset && workload->jobs[i].sample_size)
			return it->size / workload->jobs[i].sample_size;
	return it->size / USUAL_FILE_SIZE;
}

/* Sizes vary, so the last page of a file is half full on average. */
static uint64_t padding_of(uint64_t mean_size)
{
	const uint64_t typical = mean_size - mean_size % PAGE_BYTES + PAGE_BYTES / 2;

	return cs_file_cost(typical) - typical;
}

uint64_t flags_overhead(const struct plan *plan, size_t dataset)
{
	const uint64_t size = plan->workload->datasets[dataset].size, cache = plan->caches[dataset];
	const uint64_t files = MIN(count_files(plan->workload, dataset) ?: 1, MIN(size, FILES_MAX));
	const uint64_t slots = (files / CS_SEGMENT_SLOTS + 1) * SEGMENT_BYTES;
	const uint64_t packs = cache / cs_pack_writer_pack_size(cache) * CS_FILE_OVERHEAD;
	const uint64_t padding = cache / (size / files) * padding_of(size / files);
	/* A refill builds its index beside the old one. */
	const uint64_t indexes = 2 * files * INDEX_BYTES_PER_FILE;

	return indexes + slots + packs + padding + SMALL_FILES_BYTES + CS_QUOTA_SLACK;
}

static struct short_text format_flag(const char *flag, uint64_t amount, bool rounds_up)
{
	static const char *const units[] = { "", "K", "M", "G", "T", "P" };
	struct short_text out;
	size_t unit = 0;

	for (; (amount % 1024 == 0 || amount / 1024 >= UNITS_AT_LEAST) &&
	       unit + 1 < sizeof(units) / sizeof(*units);
	     unit++)
		amount = amount / 1024 + (rounds_up && amount % 1024);
	snprintf(out.text, sizeof(out.text), "%s %" PRIu64 "%s", flag, amount, units[unit]);
	return out;
}

struct short_text flags_max_size(const struct plan *plan, size_t dataset)
{
	/* Its jobs get no bandwidth, so an estimate must not keep a file out. */
	if (plan_caches_whole(plan, dataset))
		return (struct short_text){ "--max-size none" };
	return format_flag("--max-size", plan->caches[dataset] + flags_overhead(plan, dataset),
			   true);
}

/*
 * A dataset that is nearly whole needs next to nothing, and at that rate one miss could take hours.
 * So the jobs that miss share what the plan leaves over.
 */
uint64_t flags_margin(const struct plan *plan)
{
	uint64_t left = plan->bandwidth, missing = 0;

	for (size_t job = 0; job < plan->workload->job_count; job++) {
		left -= plan->bandwidths[job];
		missing += plan->bandwidths[job] > 0;
	}
	return missing ? left / missing : 0;
}

struct short_text flags_max_rate(uint64_t rate)
{
	return format_flag("--max-rate", rate, false);
}
