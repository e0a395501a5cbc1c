#include "tools/ingest/budget.h"

#include "cachestore/space/evict.h"
#include "tools/util/report.h"
#include "tools/util/text.h"

static void tell(struct cs_eviction *eviction, const char *prefix, uint64_t bytes, int rc)
{
	(void)eviction;
	if (!report_failed(rc, "evict from", prefix))
		report("evicted %s of '%s', which is idle, to make room",
		       text_size((double)bytes).text, prefix);
}

uint64_t budget_evict_others(const struct cs_quota *room, uint64_t wanted, bool tells)
{
	struct cs_eviction eviction = {
		.bytes = cs_quota_shortage(room, wanted),
		.except = room->dataset->name,
		.done = tells ? tell : NULL,
	};

	/* If this fails, there is only less room. */
	if (eviction.bytes > 0)
		cs_evict_idle(room->dataset->cache, &eviction);
	return eviction.freed;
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
