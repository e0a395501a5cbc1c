/*
 * The sink that a fill gives to its source. It gathers names into a listing, and sets aside the
 * shards, whose members are added later.
 *
 * Errors:  it reports the first one, and from then on every call fails with that.
 * Threads: as for struct sink.
 */
#ifndef TOOLS_FILL_LISTING_SINK_H
#define TOOLS_FILL_LISTING_SINK_H

#include "tools/fill/group_access.h"
#include "tools/fill/shards.h"

struct listing_sink {
	struct sink base;
	struct cs_clashes clashes; /* for cs_listing_compare() */
	const struct fill_source *source;
	const struct cs_definition *definition; /* the request's */
	const struct cs_dataset *dataset;
	const struct cs_index *old_index; /* NULL if none is published */
	const char *prefix;
	uint64_t naming_hash;	  /* as cs_shard_id() takes it */
	struct progress progress; /* the sink counts, and its user starts and stops the display */
	_Atomic uint64_t files;	  /* names of any kind but directories */
	_Atomic uint64_t skipped, links_leaving;
	struct group_access access;
	/*
	 * The hashes of directories that were added as parents. One that is forgotten is added
	 * again.
	 */
	_Atomic uint64_t recent_parents[GROUP_ACCESS_RECENT_DIRS];

	pthread_mutex_t lock; /* guards the rest */
	struct cs_listing *listing;
	struct shards shards;
	int error;
};

/*
 * The source and the dataset must outlive the sink, and `old_index` is as for cs_listing_base_on().
 * Release the sink even if this fails.
 */
int listing_sink_init(struct listing_sink *sink, const struct fill_source *source,
		      const struct cs_dataset *dataset, const struct cs_index *old_index);
/* Accepts a sink that is zeroed, or is released already. */
void listing_sink_release(struct listing_sink *sink);

/* Records a shard whose members have been added, or will be. */
int listing_sink_add_shard(struct listing_sink *sink, const struct cs_shard *shard);

#endif
