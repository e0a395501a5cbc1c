/*
 * A large file's table, which has a checksum for each block, and says which spans are stored.
 *
 * To check bytes, open the table, get the record of the span that they lie in, and compare them
 * with that. A record never changes once it is valid, so it may be kept for as long as the file is
 * open. A file that is removed and cached again gets a new table, which an old descriptor on its
 * bytes may fail to match. So a mismatch always means "do not use these bytes", but is not proof of
 * damage.
 *
 * Errors:  0 or a negative errno.
 * Threads: nothing here allocates or takes a lock, and all but closing may overlap.
 */
#ifndef CACHESTORE_HOST_READ_BLOCKS_H
#define CACHESTORE_HOST_READ_BLOCKS_H

#include <sys/param.h>

#include "cachestore/host/base/large_format.h"
#include "cachestore/host/read/large.h"

struct cs_table {
	int fd; /* only cs_table_get() uses it, so the owner may move it to another number */
	uint64_t seed, id, size;
};

/*
 * Opens a file's table, with a descriptor that is close-on-exec. -ENOENT: there is none, because
 * nothing of the file is cached, or because format 1 stored it. -EBADMSG: it is damaged.
 */
int cs_table_open(struct cs_table *out, const struct cs_dataset *dataset,
		  const struct cs_entry *entry);
/* Accepts a table that failed to open, or is closed. */
void cs_table_close(struct cs_table *table);

/*
 * Reads the record of the span that has the byte at `offset`. -ENODATA: the span is not stored.
 * -EBADMSG: the record is damaged, or is being written at this moment.
 */
int cs_table_get(const struct cs_table *table, uint64_t offset, struct cs_disk_span *out);

/*
 * Checks the file's bytes at `offset` against the record of their span, with no system call. They
 * must be whole blocks, and lie within that span. -EBADMSG: a block does not match.
 */
int cs_table_check(const struct cs_table *table, const struct cs_disk_span *span, const void *data,
		   size_t length, uint64_t offset);
/* Reads such bytes from `fd`, which is open on the large file, and checks them. */
int cs_table_read(const struct cs_table *table, const struct cs_disk_span *span, int fd, void *data,
		  size_t length, uint64_t offset);

/* Returns the length of the span that starts at `offset`, in a file of `size` bytes. */
static inline size_t cs_span_length(uint64_t size, uint64_t offset)
{
	return MIN(size - offset, CS_SPAN_SIZE);
}

/* The rest is for the code that writes tables, or reads many records at once. */

/* Returns where a table has the record of the span that has the byte at `offset`. */
static inline uint64_t cs_table_position(uint64_t offset)
{
	return sizeof(struct cs_disk_table) + offset / CS_SPAN_SIZE * sizeof(struct cs_disk_span);
}

/* Returns the size of the table of a file of `size` bytes. */
static inline uint64_t cs_table_size(uint64_t size)
{
	return cs_table_position(size + CS_SPAN_SIZE - 1);
}

/* Returns the table of that file, without a descriptor. */
struct cs_table cs_table_of(const struct cs_dataset *dataset, const struct cs_entry *entry);
/* Returns the checksum of the one block that starts at `offset`. */
uint64_t cs_table_block_checksum(const struct cs_table *table, const void *data, size_t length,
				 uint64_t offset);
/* Returns the seal that a record must have, if its span has the byte at `offset`. */
uint64_t cs_table_seal(const struct cs_table *table, const struct cs_disk_span *span,
		       uint64_t offset);
/* Judges a record that has been read, and returns as cs_table_get(). */
int cs_table_judge(const struct cs_table *table, const struct cs_disk_span *span, uint64_t offset);

#endif
