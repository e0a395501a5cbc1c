#include "tools/fill/live.h"

#include <sys/param.h>

#include "tools/listing/filter.h"
#include "tools/util/report.h"

static const char *next_pattern(const struct live_patterns *patterns, const char *after)
{
	return cs_definition_get(patterns->definition, "live", after);
}

static bool match(struct cs_live_patterns *base, const char *path, bool is_dir)
{
	struct live_patterns *patterns = (struct live_patterns *)base;
	bool any = false;

	for (const char *text = NULL; (text = next_pattern(patterns, text));) {
		if (!filter_matches_one(text, path, is_dir))
			continue;
		setbit(patterns->matched, text - patterns->definition->text);
		any = true;
	}
	return any;
}

struct cs_live_patterns *live_patterns_init(struct live_patterns *patterns,
					    const struct cs_definition *definition)
{
	*patterns = (struct live_patterns){ { match }, definition };
	return next_pattern(patterns, NULL) ? &patterns->base : NULL;
}

void live_patterns_report_unmatched(const struct live_patterns *patterns)
{
	for (const char *text = NULL; (text = next_pattern(patterns, text));)
		if (isclr(patterns->matched, text - patterns->definition->text))
			report("warning: --live '%s' matches nothing new (a pattern starts at the dataset's root)",
			       text);
}
