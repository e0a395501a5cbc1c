/*
 * The bodies of the HTTP messages between `larder serve` and its clients. Integers are
 * little-endian. docs/serving.md describes the same protocol for other implementations.
 */
#ifndef TOOLS_CLUSTER_WIRE_H
#define TOOLS_CLUSTER_WIRE_H

#include <assert.h>

#include "cachestore/host/read/dataset.h"
#include "cachestore/host/read/entry.h"

#define WIRE_PORT 7457
#define WIRE_TOKEN_VARIABLE "LARDER_TOKEN"
#define WIRE_TOKEN_MAX 1024

/* In a URL, each of these routes is followed by a dataset's prefix. */
#define WIRE_ENTRIES "/v1/entries"
#define WIRE_FILES "/v1/files"

/* The limits of a request for files. */
#define WIRE_REQUEST_MAX (1 << 20) /* bytes in its body */
#define WIRE_WANTS_MAX 1024	   /* ranges that it asks for */
#define WIRE_CHUNK_MAX (4 << 20)   /* bytes in one range */
#define WIRE_CHUNKS_MAX (8 << 20)  /* bytes in all ranges together */

/* Every body starts with this. */
struct wire_head {
	char magic[8];
	uint32_t version;
	uint32_t flags;
};
#define WIRE_HEAD(head_flags)                                                                      \
	((struct wire_head){ .magic = { 'L', 'R', 'D', 'R', 'w', 'i', 'r', 'e' },                  \
			     .version = 1,                                                         \
			     .flags = (head_flags) })
/* A flag of a request: the server is to fetch from its source what it has not cached. */
#define WIRE_RELAY 1

/*
 * A listing has one of these for each name, followed by its path and, for a link, its target. The
 * listing ends with an entry whose mode is 0, and whose `version` is a hash of all before it.
 */
struct wire_entry {
	uint64_t size, version;
	int64_t mtime_sec;
	uint32_t mtime_nsec;
	uint16_t mode, flags;
	uint32_t path_length, target_length;
};
/* A flag of an entry: the source refuses access to this directory or empty file. */
#define WIRE_REFUSED 1
/* Another: this large file's bytes may change while its version does not, so compare its stamps. */
#define WIRE_UNVERSIONED 2

/* A range of one version of a file. In a request, each is followed by its path and a NUL. */
struct wire_want {
	uint64_t version, offset;
	uint32_t length, path_length;
};

enum wire_status {
	WIRE_SENT,
	WIRE_CHANGED,  /* the dataset has no such file, or has another version of it */
	WIRE_UNCACHED, /* the server has not cached the file, and did not relay it */
	WIRE_FAILED,   /* the source or the index could not be read, so the client may retry */
	WIRE_STATUS_COUNT
};

/* A response has one of these for each want in turn, followed by the bytes if they are sent. */
struct wire_chunk {
	uint64_t checksum;
	uint32_t status;
	/* For a WIRE_UNVERSIONED file, ranges may be joined only if this is the same in all. */
	uint32_t stamp;
};

static_assert(sizeof(struct wire_head) == 16 && sizeof(struct wire_entry) == 40 &&
		      sizeof(struct wire_want) == 24 && sizeof(struct wire_chunk) == 16,
	      "no padding");

/* Whether the bytes of a struct wire_head have this protocol's magic and version. */
bool wire_head_is_known(const void *head);
/* The checksum covers the want and its path too, so the bytes of another range cannot pass. */
uint64_t wire_checksum(const struct wire_want *want, const char *path, const char *data);

/*
 * Whether the ranges of a file may come from different nodes, or from a node and the source. If the
 * listing has no version to check each range against, they might be of different versions.
 */
bool wire_may_split(const struct cs_entry *entry);

/* Returns the token from the environment. If it is missing or invalid, returns NULL with `why`. */
const char *wire_token(const char **why);

#endif
