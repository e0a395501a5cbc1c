/*
 * A place that datasets come from. A source lists names and fetches ranges of bytes, with whatever
 * concurrency suits it, and knows nothing of how they are stored.
 */
#ifndef TOOLS_SOURCE_SOURCE_H
#define TOOLS_SOURCE_SOURCE_H

#include <errno.h>

#include "cachestore/dataset.h"
#include "cachestore/entry.h"

#define SOURCE_KEY_FOLLOW_LINKS "follow-links"

/* The result of a fetch whose file is gone, or is no longer the version that was listed. */
#define SOURCE_CHANGED (-ECANCELED)

enum source_io {
	SOURCE_IO_AUTO,
	SOURCE_IO_URING,
	SOURCE_IO_THREADS
};

/* What tunes one run. What defines the dataset is in its definition. */
struct source_tuning {
	unsigned jobs; /* requests in flight; 0 leaves it to the source */
	unsigned retries;
	enum source_io io;
};

/* Takes a listing. Its functions may be called from any number of threads. */
struct sink {
	/* As cs_listing_add(). It reports its own errors, which end the listing. */
	int (*add)(struct sink *sink, const char *path, const struct cs_entry *entry);
	/* Notes a name that cannot be in the dataset, for a reason such as "it is a socket". */
	void (*skip)(struct sink *sink, const char *path, const char *reason);
};

/* A range of one version of one file, to be read into `data`. */
struct fetch {
	const char *path;
	struct cs_entry entry;
	uint64_t offset;
	size_t length;
	char *data;
};

/* Hands out fetches and takes their results. Its functions may be called from any thread. */
struct feed {
	/*
	 * With `wait`, NULL means that all is done; the caller must hold no other fetch.
	 * Without, it means that there is nothing for now.
	 */
	struct fetch *(*take)(struct feed *feed, bool wait);
	/* `rc` is 0, SOURCE_CHANGED or a negative errno. The feed retries what is worth it. */
	void (*give)(struct feed *feed, struct fetch *fetch, int rc);
};

struct source {
	/* Lists everything, or reports why it cannot and fails. */
	int (*list)(struct source *source, struct sink *sink);
	/* Serves the feed until it is done. */
	void (*fetch)(struct source *source, struct feed *feed);
	void (*close)(struct source *source);
	const char *engine; /* how it fetches, for the summary */
};

/* Opens the source that a definition names, or reports why not. The definition must outlive it. */
int source_open(struct source **out, const struct cs_definition *definition,
		const struct source_tuning *tuning);
/* Accepts NULL. */
void source_close(struct source *source);

/* Whether the same request may well succeed a moment later. */
bool source_error_is_passing(int rc);

#endif
