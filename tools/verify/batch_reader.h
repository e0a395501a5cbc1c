/*
 * Reads ranges of files, many at a time: through io_uring where that is allowed, and else one by
 * one. It goes past the page cache where it can, since that would hide what is on the disk, and a
 * running job has better uses for it. Threads: calls must not overlap.
 */
#ifndef TOOLS_VERIFY_BATCH_READER_H
#define TOOLS_VERIFY_BATCH_READER_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "cachestore/host/base/hash.h"

#define BATCH_READER_RANGE_MAX CS_CHECKSUM_BLOCK

struct range {
	int fd;
	uint64_t offset;
	size_t length;
	void *owner;
};

/* `data` is NULL if not all of it could be read. It must not call the reader. */
typedef void batch_reader_done_fn(const struct range *range, const char *data, void *arg);

struct batch_reader;

/* NULL if there is no memory. */
struct batch_reader *batch_reader_open(bool may_use_uring, batch_reader_done_fn *done, void *arg);
/* Drains it first. */
void batch_reader_close(struct batch_reader *reader);

/* Call once for each descriptor, before its first range. */
void batch_reader_prepare_fd(struct batch_reader *reader, int fd);
/* The descriptor must stay open until the range is done, which may be at once. */
void batch_reader_add(struct batch_reader *reader, struct range range);
void batch_reader_drain(struct batch_reader *reader);

#endif
