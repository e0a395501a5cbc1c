/* The patterns of --live, which name what jobs must check at the source; see docs/freshness.md. */
#ifndef TOOLS_FILL_LIVE_H
#define TOOLS_FILL_LIVE_H

#include "cachestore/indexer/listing.h"

struct live_patterns {
	struct cs_live_patterns base;
	const struct cs_definition *definition;
	/* A pattern that has matched has a bit set here, at its offset in the definition's text. */
	uint8_t matched[CS_DEFINITION_MAX / 8];
};

/* Returns what cs_listing_annotate() takes, which is NULL if there is no pattern. */
struct cs_live_patterns *live_patterns_init(struct live_patterns *patterns,
					    const struct cs_definition *definition);
/* Warns of each pattern that has matched no name. */
void live_patterns_report_unmatched(const struct live_patterns *patterns);

#endif
