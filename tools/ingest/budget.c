/* Reports evictions, and names the limits on space as the user knows them. */
#include "tools/ingest/budget.h"

#include "tools/util/report.h"
#include "tools/util/text.h"

static void report_eviction(struct cs_eviction *eviction, const char *prefix, uint64_t bytes,
			    int rc)
{
	(void)eviction;
	if (!report_failed(rc, "evict from", prefix))
		report("evicted %s of '%s', which is idle, to free space",
		       text_size((double)bytes).text, prefix);
}

cs_eviction_fn *budget_eviction_reporter(bool verbose)
{
	return verbose ? report_eviction : NULL;
}

uint64_t budget_evict_others(const struct cs_quota *quota, uint64_t wanted, bool verbose)
{
	return cs_evict_others(quota, wanted, budget_eviction_reporter(verbose));
}

const char *budget_limit_name(enum cs_limit limit)
{
	static const char *const names[] = {
		[CS_LIMIT_DATASET] = CS_KEY_MAX_SIZE,
		[CS_LIMIT_CACHE] = "cache-size",
		[CS_LIMIT_DISK] = CS_KEY_MIN_FREE,
	};

	return names[limit];
}
