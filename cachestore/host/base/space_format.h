/*
 * The part of the on-disk format that spares a writer or `larder status` a look at every file. A
 * reader of files can ignore it. The conventions of format.h apply.
 */
#ifndef CACHESTORE_HOST_BASE_SPACE_FORMAT_H
#define CACHESTORE_HOST_BASE_SPACE_FORMAT_H

#include <limits.h>

#include "cachestore/host/base/format.h"

#define CS_MAGIC_LARGE_USAGE "LRDRlusg"
#define CS_FILE_LARGE_USAGE "large-usage"

struct cs_disk_large_usage {
	struct cs_disk_header header;
	uint64_t fingerprint; /* of the directories that were measured */
	uint64_t bytes;	      /* that their files take on the disk */
	uint64_t checksum;    /* of the fields above */
};
static_assert(sizeof(struct cs_disk_large_usage) == 64, "usage of large files");

/* This may follow the struct cs_disk_fill_stats of a fill that has left nothing to clean up. */
struct cs_disk_fill_outcome {
	uint64_t binding; /* the hash of the definition, seeded with the checksum of that count */
	uint64_t missing_cost;	  /* of the files that a further fill would want */
	uint64_t least_cost;	  /* no such file, nor a part of one, costs less than this */
	uint64_t partition_files; /* in a pool; all of them are cached */
	uint64_t checksum;	  /* of the fields above */
};
static_assert(sizeof(struct cs_disk_fill_outcome) == 40, "outcome of a fill");

#define CS_MAGIC_SCRUB_CURSOR "LRDRscrb"
#define CS_FILE_SCRUB_CURSOR "scrub-cursor"

/* A position in a large file. */
struct cs_disk_scrub_place {
	uint64_t id, offset;
};

/* Where the next scrub starts. The file may end anywhere after the NUL of `path`. */
struct cs_disk_scrub_cursor {
	struct cs_disk_header header;
	struct cs_disk_scrub_place complete; /* among the complete large files */
	struct cs_disk_scrub_place partial;  /* within the file at `path`, if that is partial */
	char path[PATH_MAX];		     /* among the names; it is empty for the first */
};
static_assert(sizeof(struct cs_disk_scrub_cursor) == 72 + PATH_MAX, "scrub cursor");

#endif
