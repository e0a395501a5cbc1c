/*
 * What `larder serve` and its clients say to each other, in the bodies of HTTP messages. Integers
 * are little-endian. docs/serving.md describes it for others.
 */
#ifndef TOOLS_CLUSTER_WIRE_H
#define TOOLS_CLUSTER_WIRE_H

#include <assert.h>

#include "cachestore/host/read/dataset.h"
#include "cachestore/host/read/entry.h"

#define WIRE_PORT 7457
#define WIRE_TOKEN_VARIABLE "LARDER_TOKEN"
#define WIRE_TOKEN_MAX 1024

/* Each is followed by a dataset's prefix. */
#define WIRE_ENTRIES "/v1/entries"
#define WIRE_FILES "/v1/files"

/* The limits of a request for files: its body, its wants, and the bytes of one and of all. */
#define WIRE_REQUEST_MAX (1 << 20)
#define WIRE_WANTS_MAX 1024
#define WIRE_PIECE_MAX (4 << 20)
#define WIRE_PIECES_MAX (8 << 20)

/* Starts every body. */
struct wire_head {
	char magic[8];
	uint32_t version;
	uint32_t flags;
};
#define WIRE_HEAD(flags)                                                                           \
	((struct wire_head){ { 'L', 'R', 'D', 'R', 'w', 'i', 'r', 'e' }, 1, flags })
#define WIRE_RELAY 1 /* in a request: what is not cached is to be fetched from the source */

/*
 * A listing has one for each name, followed by its path and a link's target. It ends in one with a
 * mode of 0, whose `version` is a hash of all before it.
 */
struct wire_entry {
	uint64_t size, version;
	int64_t mtime_sec;
	uint32_t mtime_nsec;
	uint16_t mode, flags;
	uint32_t path_length, target_length;
};
#define WIRE_REFUSED 1 /* a directory or empty file that the source withholds */

/* A request has any number, each followed by its path and a NUL. */
struct wire_want {
	uint64_t version, offset;
	uint32_t length, path_length;
};

enum wire_status {
	WIRE_SENT,
	WIRE_CHANGED, /* the dataset has no such file, or another version */
	WIRE_UNCACHED,
	WIRE_FAILED, /* the source could not be read just now */
	WIRE_STATUS_COUNT
};

/* The reply has one for each, in turn, followed by its bytes if they are sent. */
struct wire_piece {
	uint64_t checksum;
	uint32_t status, reserved;
};

static_assert(sizeof(struct wire_head) == 16 && sizeof(struct wire_entry) == 40 &&
		      sizeof(struct wire_want) == 24 && sizeof(struct wire_piece) == 16,
	      "no padding");

bool wire_head_is_known(const void *head);
/* It also shows that the bytes are those of that very want. */
uint64_t wire_checksum(const struct wire_want *want, const char *path, const char *data);

/*
 * Whether ranges of a file may come from different places. They might not be of one version if the
 * listing has nothing to check each against.
 */
bool wire_may_split(const struct cs_entry *entry);

/* The token from the environment. NULL if there is none, or it is unfit; then `why` says so. */
const char *wire_token(const char **why);

#endif
