/*
 * What a writer finds of a partial file: the spans that an earlier writer has stored in it.
 *
 * Errors: 0 or a negative errno. Whoever changes a file holds the dataset's write lock.
 */
#ifndef CACHESTORE_WRITE_PARTIAL_H
#define CACHESTORE_WRITE_PARTIAL_H

#include "cachestore/host/read/blocks.h"
#include "cachestore/util/id_set.h"

/* Some spans of one version of a file. */
struct cs_spans {
	struct cs_id_set numbers; /* a span's number is its offset over CS_SPAN_SIZE */
	uint64_t bytes;
	uint64_t checksum; /* the sum of theirs */
	uint64_t seen;	   /* their version, or 0 if there are none */
};

/* Is asked before each span of a long read, and ends that with -EINTR by returning true. */
struct cs_stop {
	bool (*is_due)(void *arg); /* NULL never stops */
	void *arg;
};

#define CS_NEVER_STOP ((struct cs_stop){ 0 })

static inline bool cs_stop_is_due(struct cs_stop stop)
{
	return stop.is_due && stop.is_due(stop.arg);
}

/* Makes an empty set for a file of `size` bytes. Release `numbers` even if this fails. */
int cs_spans_init(struct cs_spans *spans, uint64_t size);
/*
 * Adds the spans that a table has valid records for. -EBADMSG: nothing may be built on them, since
 * they are not known to be of one version.
 */
int cs_spans_load(struct cs_spans *spans, const struct cs_table *table);
/* Reads those spans from `fd`, and checks them. -EBADMSG: one is damaged, or cannot be read. */
int cs_spans_verify(const struct cs_spans *spans, const struct cs_table *table, int fd,
		    struct cs_stop stop);
/* Frees the space of all the other spans in `fd`, as far as the file system can. */
void cs_spans_punch_others(const struct cs_spans *spans, int fd, uint64_t size);

/* A partial file that is open for reading. */
struct cs_partial {
	int fd;
	struct cs_table table;
	struct cs_spans spans;
};

/* -ENOENT: there is none. -EBADMSG: it is of no use. Close it even if this fails. */
int cs_partial_open(struct cs_partial *out, const struct cs_dataset *dataset,
		    const struct cs_entry *entry);
void cs_partial_close(struct cs_partial *partial);

#endif
