/*
 * Reads ranges of files: many at a time through io_uring where that is allowed, and otherwise one
 * by one. It bypasses the page cache where it can, because cached pages would hide damage on the
 * disk, and because a running job has better uses for that memory.
 *
 * Threads: calls on one reader must not overlap. Callbacks run on the calling thread.
 */
#ifndef TOOLS_CHECKSUM_BATCH_READER_H
#define TOOLS_CHECKSUM_BATCH_READER_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "cachestore/host/base/hash.h"

#define BATCH_READER_RANGE_MAX CS_CHECKSUM_BLOCK

struct batch_range {
	int fd;
	uint64_t offset;
	size_t length; /* at most BATCH_READER_RANGE_MAX */
	void *owner;   /* for the caller's own use */
};

/*
 * Takes the bytes of a range, which last only for the call. `data` is NULL if the range could not
 * be read whole. The function must not call the reader.
 */
typedef void batch_reader_done_fn(const struct batch_range *range, const char *data, void *arg);

struct batch_reader;

/* Returns NULL if there is no memory. */
struct batch_reader *batch_reader_open(bool may_use_uring, batch_reader_done_fn *done, void *arg);
/* Finishes the ranges that are still being read, and frees the reader. */
void batch_reader_close(struct batch_reader *reader);

/* Turns on O_DIRECT if it works. Call this once for each descriptor, before its first range. */
void batch_reader_prepare_fd(struct batch_reader *reader, int fd);
/*
 * Starts to read a range, whose descriptor must stay open until it is done. This call and the one
 * above may run the callback for any range that has been added.
 */
void batch_reader_add(struct batch_reader *reader, struct batch_range range);
/* Finishes the ranges that are still being read. */
void batch_reader_wait(struct batch_reader *reader);

#endif
