/*
 * A place that datasets come from. A source lists names and fetches ranges of bytes, and knows
 * nothing of how they are stored.
 */
#ifndef TOOLS_SOURCE_COMMON_SOURCE_H
#define TOOLS_SOURCE_COMMON_SOURCE_H

#include <errno.h>

#include "cachestore/host/read/dataset.h"
#include "cachestore/host/read/entry.h"
#include "cachestore/host/runtime/miss_protocol.h"

#define SOURCE_KEY_ENDPOINT "endpoint-url"
#define SOURCE_KEY_FOLLOW_LINKS "follow-links"
#define SOURCE_KEY_MANIFEST "manifest"

/* Results of a fetch, besides 0 and other negative errnos. */
#define SOURCE_CHANGED (-ECANCELED) /* the file is gone, or is not the version that was listed */
#define SOURCE_THROTTLED (-EUSERS)  /* the source wants fewer requests */
#define SOURCE_AGAIN (-ERESTART)    /* nothing is wrong, but the request is to be made anew */
/* The source marks no versions, so a part cannot be had. No byte of it was taken. */
#define SOURCE_ONLY_WHOLE (-ESPIPE)
#define SOURCE_FATAL (-ENOTRECOVERABLE) /* no other request would fare better */

#define SOURCE_JOBS_MAX 1024		     /* unless the user asks for more */
#define SOURCE_NO_RANGES (UINT64_C(1) << 62) /* as `range_max` */
#define SOURCE_WHY_MAX 256
#define SOURCE_UNKNOWN_TIME 946684800 /* the start of 2000; zip cannot store times before 1980 */

enum source_io {
	SOURCE_IO_AUTO,
	SOURCE_IO_URING,
	SOURCE_IO_THREADS
};

/* What tunes one run. What defines the dataset is in its definition. */
struct source_tuning {
	unsigned jobs; /* requests in flight; 0 leaves it to the fill */
	unsigned retries;
	double timeout;	     /* seconds that a connection may stay silent */
	double peer_timeout; /* and that a peer in a pool may take */
	double max_rate;     /* bytes a second, or 0 */
	enum source_io io;
};

/*
 * Takes a listing. Its functions may be called from any number of threads. They report their own
 * errors, which end the listing.
 */
struct sink {
	/* As cs_listing_add(), for a walk, which applies the filters itself. */
	int (*add)(struct sink *sink, const char *path, const struct cs_entry *entry);
	/* Takes any text for a path, applies the filters, and adds the directories above it. */
	int (*add_key)(struct sink *sink, const char *path, const struct cs_entry *entry);
	/* Takes a sound path as it is, and adds the directories above it. */
	int (*add_member)(struct sink *sink, const char *path, const struct cs_entry *entry);
	/* Notes a name that cannot be in the dataset, for a reason such as "it is a socket". */
	void (*skip)(struct sink *sink, const char *path, const char *reason);
	/* Forgets all that has been added. No other call may overlap it. */
	int (*restart)(struct sink *sink);
	_Atomic bool failed; /* it has reported an error */
};

/* A file as the dataset has it. For the member of an archive, that is not as the source does. */
struct named_file {
	const char *path;
	const struct cs_entry *entry;
};

/* A range of one version of one file, to be read into `data`. */
struct fetch {
	const char *path;
	struct cs_entry entry;
	uint64_t offset, length;
	char *data;
	size_t room;		/* in `data`; less than `length` only for a source that `streams` */
	bool describe;		/* read nothing, but set `entry`, with its tag in `data` */
	unsigned attempts;	/* before this one */
	_Atomic uint64_t *seen; /* shared by a file's ranges, to agree on a version: enum cs_seen */
	struct named_file named; /* while its owner in a pool is yet to be asked, or has sent it */

	/* Where the source marks no versions, the file is read from its start, in one reply. */
	bool in_one_reply;
	uint64_t
		spilled; /* the digest of the file up to `offset`, which a retry must match; or 0 */

	/* A source may set these when it fails. */
	char why[SOURCE_WHY_MAX];
	double retry_after;
};

/* Hands out fetches and takes their results. Its functions may be called from any thread. */
struct request_queue {
	/*
	 * With `wait`, NULL means that all is done; the caller must hold no other fetch.
	 * Without, it means that there is nothing for now.
	 */
	struct fetch *(*take)(struct request_queue *feed, bool wait);
	/*
	 * Takes a full `data` that is not the last, and moves the range past it. False if the rest
	 * is no longer wanted.
	 */
	bool (*spill)(struct request_queue *feed, struct fetch *fetch);
	/* The feed retries what is worth it. */
	void (*give)(struct request_queue *feed, struct fetch *fetch, int rc);

	_Atomic unsigned jobs; /* how many it lets out at once, for now */
	bool describes;	       /* every fetch does, or none */
	int bell; /* an eventfd that is written when there is more, and is never read; or 0 */
};

struct cs_index;

struct source {
	/* Lists everything, or reports why it cannot and fails. NULL if it needs a manifest. */
	int (*list)(struct source *source, struct sink *sink);
	/* Serves the feed until it is done. */
	void (*fetch)(struct source *source, struct request_queue *feed);
	void (*close)(struct source *source);

	const char *name;   /* what paths are relative to, for messages */
	const char *engine; /* how it fetches, for the summary */
	unsigned first_jobs;
	unsigned most_jobs; /* that it can bear; or 0 */
	unsigned batch;	    /* if not 0, a job is a request for so many fetches, and their number is
			       fixed */
	_Atomic uint64_t range_max; /* a multiple of CS_CHECKSUM_BLOCK */
	bool streams;
	bool proven; /* an earlier fill has used it, so silence is an outage and not a mistake */
	/* While it lists: the index before, whose measured sizes it may reuse; or NULL. */
	const struct cs_index *last_index;
	bool measures_again;				/* it reuses none of them */
	_Atomic uint64_t retries, replaced_connections; /* for the summary */
};

/* Accepts NULL. */
void source_close(struct source *source);

/* Stands for a dataset's source on any node. One bucket's name may mean another store at another
 * endpoint. */
uint64_t source_identity(const struct cs_definition *definition);

/* Whether the same request may well succeed a moment later. */
bool source_error_is_transient(int rc);

struct source_attempts {
	unsigned failures, repeats; /* the latter after SOURCE_AGAIN */
};

/*
 * Counts an attempt that ended in `rc`. Returns the seconds until the next, or -1 if it is the
 * last.
 */
double source_retry_pause(struct source_attempts *attempts, const struct source_tuning *tuning,
			  int rc, double retry_after);

/* SOURCE_CHANGED if another range of the file was read with another version than `seen`. */
int source_check_seen(struct fetch *fetch, uint64_t seen);
/* The `seen` for a mark of a version, such as an ETag, that the listing does not have. */
uint64_t source_seen_of(const void *mark, size_t length);
/* Whether the listing of a file has anything but its size to tell its versions apart. */
bool source_marks_version(const struct cs_entry *file);

/* An entry of the type S_IFREG or S_IFDIR, for a source that has no modes or owners. */
struct cs_entry source_entry(mode_t type);
/* The share of the feed's jobs for one of `count` event loops. */
unsigned source_share(const struct request_queue *feed, unsigned count);

#endif
