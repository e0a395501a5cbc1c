/*
 * What the shim and the agent say to each other, over a SOCK_SEQPACKET socket: one question, and
 * one answer. Nothing here makes a system call.
 *
 * A question holds all that it takes to fetch the bytes, so the agent needs no index, and serves a
 * reader of any snapshot alike.
 */
#ifndef CACHESTORE_HOST_RUNTIME_MISS_PROTOCOL_H
#define CACHESTORE_HOST_RUNTIME_MISS_PROTOCOL_H

#include "cachestore/host/read/shard.h"

/* Part of the socket's name, so that builds that differ in any of this never meet. */
#define CS_MISS_PROTOCOL 3
/*
 * The agent is started as `larder agent CACHE NAME SEED`, with its listening socket as this number.
 * The seed says which dataset of that name: ids mean nothing in another.
 */
#define CS_MISS_LISTENER 3
/* Tells jobs apart, so that each has its own agent, and so its own LARDER_MAX_RATE. */
#define CS_JOB_VARIABLE "LARDER_JOB"
#define CS_MISS_TIMEOUT 60  /* seconds */
#define CS_TIMEOUT_MIN 0.01 /* the shortest --timeout, in seconds */
#define CS_MISS_TIMEOUT_MAX 86400
#define CS_MISS_REQUEST_MAX (PATH_MAX + 2048)

/* The pointers are borrowed. */
struct cs_miss_request {
	struct cs_entry entry;
	/* The file at the source that has its bytes: itself, or for a member its shard. */
	struct cs_shard source_file;
	uint64_t offset;  /* of a byte that is wanted */
	bool whole;	  /* all are wanted, in one piece */
	const char *path; /* from the root. It arrives as "" if it was too long to go beside a
			     shard's. */
};

/*
 * The start of a request. The two records follow, then the holder's path and a member's own, each
 * with a NUL.
 */
struct cs_miss_request_head {
	uint64_t offset, filters;
	uint16_t lengths[2];
	uint32_t whole;
};

/* Returns the length. */
size_t cs_miss_request_encode(const struct cs_miss_request *request, char out[CS_MISS_REQUEST_MAX]);

/*
 * What tells the version that bytes came from: one of these, or else a hash of the source's own
 * mark of it, or of the whole file. 0 stands for no bytes yet.
 */
enum cs_seen {
	CS_SEEN_LISTED = 2,  /* they were shown to be of the version in the index */
	CS_SEEN_NOTHING = 4, /* the source gives no mark, so it is trusted only for a whole file */
};

/* Unless it is an error, it carries a descriptor on just that range of the file. */
struct cs_miss_response {
	/*
	 * 0 or a negative errno. -EINPROGRESS comes each second, until another answer does. -EBUSY
	 * comes from an agent that has had no turn for this connection: ask again on a new one.
	 */
	int64_t error;
	uint64_t offset, length;
	uint64_t seen; /* see enum cs_seen; it comes with an error too */
	char why[512]; /* of an error; or else a warning, or "" */
};

#endif
