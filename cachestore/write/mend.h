/*
 * Mends a large file where it lies, so that one bad block does not cost all the others. This is the
 * only write to bytes that have been committed. It is safe for readers and after a crash, since it
 * changes only blocks that fail their checksum, and only to bytes that pass it.
 *
 * The caller holds the dataset's write lock.
 */
#ifndef CACHESTORE_WRITE_MEND_H
#define CACHESTORE_WRITE_MEND_H

#include "cachestore/host/read/blocks.h"

/*
 * Checks the span that starts at `offset`, of a complete or partial file, and replaces its damaged
 * blocks with those of `data`, which is the whole span. Returns 0 if the span is sound afterwards.
 *
 * -EBADMSG: the file is damaged, and could not be mended. -ENOENT: it is missing. Any other error,
 * such as -ENODATA if the span has no valid record, says nothing about the stored bytes.
 */
int cs_mend_span(const struct cs_dataset *dataset, const struct cs_entry *entry, bool is_partial,
		 const char *data, uint64_t offset);

#endif
