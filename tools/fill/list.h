/* The stage that lists the source. It changes nothing that jobs can see, and reports its errors. */
#ifndef TOOLS_FILL_LIST_H
#define TOOLS_FILL_LIST_H

#include "cachestore/host/runtime/dirty_set.h"
#include "tools/fill/listing_sink.h"

struct list_input {
	const struct fill_request *request;
	const struct fill_source *source;
	struct engine_settings engine_settings; /* from fill_source_engine_settings() */
	const struct cs_dataset *dataset; /* has the space for the listing, and for the spool */
	const struct cs_index *old_index; /* NULL if none is published */
	int write_lock;
};

struct list_shards_result {
	bool any;	  /* the source has shards */
	uint64_t changed; /* shards that changed while they were read; the listing then fails */
	uint64_t evicted_bytes; /* from other datasets, to make room in the spool */
};

struct list_result {
	struct listing_sink sink; /* has the names */
	/* For a dataset in place: the names that jobs have written, and this listing's ticket. */
	struct cs_dirty_set dirty;
	uint32_t dirty_ticket;

	/* These outlast list_release(). */
	uint64_t absent_files; /* named by the manifest, and not at the source */
	struct list_shards_result shards;
};

/*
 * Returns false if the listing failed anywhere, and it must not be published then. `out` starts out
 * zeroed. Release it even if this fails.
 */
bool list_source(const struct list_input *in, struct list_result *out);
/* Accepts a result that is zeroed, or is released already. */
void list_release(struct list_result *result);

/* Lists the source only to tell the request's `differences` how it differs from the old index. */
bool list_differences(const struct list_input *in);

/* The rest are the parts of list_source(). They return 0, or an error that they have reported. */

/* In list_named.c: lists the names in the manifest, or the one archive that is the source. */
int list_named(const struct list_input *in, struct sink *sink, uint64_t *absent_files);
/* In list_shards.c: adds the members of the shards that the sink has set aside. */
int list_shards(const struct list_input *in, struct listing_sink *sink,
		struct list_shards_result *out);

#endif
