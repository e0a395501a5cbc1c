/*
 * Reads a file that is in a pack. No byte is given out unless the whole file has matched its
 * checksum since it last came from the drive.
 *
 * Errors:  -EFAULT for a bad buffer, and -ENOMEM. Any other means that the file is damaged in the
 *          cache, which has been reported with checked_report_damage().
 * Threads: calls may overlap, even for one file, and may run in a signal handler.
 */
#ifndef SHIM_DATASET_PACKED_H
#define SHIM_DATASET_PACKED_H

#include "cachestore/host/read/reader.h"
#include "shim/base/buffer.h"

struct listed_file;

/* The bytes of one open file. If it is zeroed, as for an empty file, there are none. */
struct packed {
	struct cs_open_pack *pack; /* it has a reference on this */
	uint64_t offset;
	uint64_t checksum;
	bool is_admitted;	  /* it may be brought into the page cache; see memory.h */
	atomic_bool was_resident; /* all of it has been seen in the page cache */
	_Atomic uint64_t ticket;  /* for the buffer that it was last read into, or 0 */
	_Atomic time_t cached_at; /* sys_coarse_seconds() at the last packed_cache() */
};

/* Takes over the extent's reference on its pack. */
void packed_open(struct packed *out, const struct cs_extent *extent,
		 const struct listed_file *listed);
void packed_close(struct packed *packed);

/* Reads all of a range that lies within the file. */
int packed_read(struct packed *packed, const struct listed_file *listed, void *data, size_t length,
		uint64_t offset);

/* Gives all of the file's bytes at the start of a buffer, which the caller releases. */
int packed_load(struct buffer *out, struct packed *packed, const struct listed_file *listed);
/* The same, for an extent that has a descriptor of its own. */
int packed_load_extent(struct buffer *out, const struct cs_extent *extent,
		       const struct listed_file *listed);

/* Has the file checked in the page cache, so that the kernel can map it or send it from there. */
int packed_cache(struct packed *packed, const struct listed_file *listed);

/* Checks the file now, even if it has been checked before. */
int packed_verify(struct packed *packed, const struct listed_file *listed);

#endif
