/*
 * Checks some of the spans of large files against their tables, without the page cache.
 *
 * Threads: calls on one check must not overlap.
 */
#ifndef TOOLS_CHECKSUM_SPAN_CHECK_H
#define TOOLS_CHECKSUM_SPAN_CHECK_H

#include "cachestore/host/base/space_format.h"
#include "cachestore/host/read/blocks.h"

/* Set the first two fields, and zero the rest. */
struct span_check {
	const struct cs_dataset *dataset;
	bool may_use_uring;

	struct batch_reader *reader; /* NULL until the first span is read */
	struct cs_table table;	     /* of the file that is being read */
	bool is_damaged;	     /* likewise */
};

/*
 * Checks a file from `place` on, for as long as `*budget` has bytes left. It moves the place's
 * offset to where it has stopped, which is 0 if it has reached the end. Returns whether the file
 * seems to be damaged. A file that is missing, or has no table yet, does not.
 */
bool span_check_file(struct span_check *check, struct cs_disk_scrub_place *place, bool is_partial,
		     int64_t *budget);
void span_check_release(struct span_check *check);

#endif
