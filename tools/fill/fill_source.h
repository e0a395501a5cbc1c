/* The source of one fill, with all that the engine needs in order to fetch from it. */
#ifndef TOOLS_FILL_FILL_SOURCE_H
#define TOOLS_FILL_FILL_SOURCE_H

#include "cachestore/indexer/update.h"
#include "tools/fill/fill.h"
#include "tools/transfer/engine.h"

/* It points into itself, so it must not be copied. */
struct fill_source {
	const struct fill_request *request; /* that it was opened for */
	const char *address;		    /* as the definition has it */
	const char *archive;   /* if the address is an archive's, its name in the source; or NULL */
	struct source *source; /* for an archive, that is the directory that has it */
	struct peers *peers;   /* NULL unless the dataset is in a pool */

	char tree[PATH_MAX], archive_name[PATH_MAX]; /* private */
};

/* Reports its own errors. The request must outlive the source. Close it only after a success. */
bool fill_source_open(struct fill_source *source, const struct fill_request *request);
void fill_source_close(struct fill_source *source);

/*
 * Tells the source what earlier fills of the dataset have shown, and sets up the tuner. Call it
 * once the dataset is open, and before the first request.
 */
void fill_source_start(const struct fill_source *source, const struct cs_update *update,
		       struct tuner *tuner);
/* Stores the best number of requests in flight for the next fill, if this one has measured it. */
void fill_source_remember_tuning(const struct fill_source *source, const struct tuner *tuner);

/* Returns settings without transfers or progress. Each stage adds those to a copy. */
struct engine_settings fill_source_engine_settings(const struct fill_source *source,
						   struct tuner *tuner, bool changes_are_failures);

#endif
