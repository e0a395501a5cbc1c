/* The patterns of --live. */
#ifndef TOOLS_FILL_LIVE_H
#define TOOLS_FILL_LIVE_H

#include "cachestore/indexer/listing.h"

struct live_patterns {
	struct cs_live_patterns base;
	const struct cs_definition *definition;
	/* A bit for each pattern that has matched, by where it starts in the definition. */
	uint8_t matched[CS_DEFINITION_MAX / 8];
};

/* Returns what cs_listing_annotate() takes, which is NULL if there is no pattern. */
struct cs_live_patterns *live_patterns_init(struct live_patterns *patterns,
					    const struct cs_definition *definition);
void live_patterns_report_unmatched(const struct live_patterns *patterns);

#endif
