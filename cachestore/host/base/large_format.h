/*
 * The part of the on-disk format that describes large files. The conventions of format.h apply.
 *
 * A large file is checked in blocks, and is fetched and stored in spans of 16 blocks. The last
 * block and the last span of a file may be shorter than the others.
 */
#ifndef CACHESTORE_HOST_BASE_LARGE_FORMAT_H
#define CACHESTORE_HOST_BASE_LARGE_FORMAT_H

#include "cachestore/host/base/format.h"
#include "cachestore/host/base/hash.h"

#define CS_MAGIC_TABLE "LRDRtabl"

/* Names in a dataset's directory. A file has the same name in these two as in CS_DIR_LARGE. */
#define CS_DIR_PARTIAL "partial"
#define CS_DIR_TABLES "tables"

#define CS_BLOCK_SIZE (64 << 10)
#define CS_SPAN_SIZE CS_CHECKSUM_BLOCK
#define CS_SPAN_BLOCKS (CS_SPAN_SIZE / CS_BLOCK_SIZE)

/* The head of a table. A struct cs_disk_span follows for each span of the file. */
struct cs_disk_table {
	struct cs_disk_header header;
	uint64_t id;
	uint64_t size; /* of the large file */
};
static_assert(sizeof(struct cs_disk_table) == 56, "table");

/* The record of a span. It is all zeros if the span is not stored. */
struct cs_disk_span {
	uint64_t blocks[CS_SPAN_BLOCKS]; /* the checksum of each block */
	uint64_t checksum;		 /* of the whole span; these add up to that in the slot */
	uint64_t seen; /* the version that the bytes came from; see enum cs_seen */
	uint64_t seal; /* a checksum of the fields above */
};
static_assert(sizeof(struct cs_disk_span) == 152, "span");

#endif
