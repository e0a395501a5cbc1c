/* Matches names against the patterns of --live, and remembers which patterns were ever used. */
#include "tools/fill/live.h"

#include <sys/param.h>

#include "tools/listing/filter.h"
#include "tools/util/report.h"

#define KEY_LIVE "live"

/* Returns the pattern after `after`, the first if that is NULL, or NULL at the end. */
static const char *next_pattern(const struct live_patterns *patterns, const char *after)
{
	return cs_definition_get(patterns->definition, KEY_LIVE, after);
}

static size_t bit_of(const struct live_patterns *patterns, const char *pattern)
{
	return pattern - patterns->definition->text;
}

/* Every pattern is tried, even after a match, so that none is wrongly reported as unmatched. */
static bool match(struct cs_live_patterns *base, const char *path, bool is_dir)
{
	struct live_patterns *patterns = (struct live_patterns *)base;
	bool any = false;

	for (const char *p = next_pattern(patterns, NULL); p; p = next_pattern(patterns, p)) {
		if (!filter_matches_one(p, path, is_dir))
			continue;
		setbit(patterns->matched, bit_of(patterns, p));
		any = true;
	}
	return any;
}

struct cs_live_patterns *live_patterns_init(struct live_patterns *patterns,
					    const struct cs_definition *definition)
{
	*patterns = (struct live_patterns){ .base.match = match, .definition = definition };
	return next_pattern(patterns, NULL) ? &patterns->base : NULL;
}

void live_patterns_report_unmatched(const struct live_patterns *patterns)
{
	for (const char *p = next_pattern(patterns, NULL); p; p = next_pattern(patterns, p))
		if (isclr(patterns->matched, bit_of(patterns, p)))
			report("warning: --live '%s' matches nothing, or only names that are live already (a pattern starts at the dataset's root)",
			       p);
}
