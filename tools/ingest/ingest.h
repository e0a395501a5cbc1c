/*
 * Stores fetched bytes in the cache. Small files go into packs. A large file arrives in ranges, and
 * is written as a draft that becomes a file of its own once it is whole.
 *
 * An ingest reserves each file's cost from the quota first. It commits as it goes, so readers soon
 * see the new files, and little is lost if the process is killed.
 *
 * Errors:  0 or a negative errno.
 * Threads: all calls may overlap, except ingest_open() and ingest_close().
 */
#ifndef TOOLS_INGEST_INGEST_H
#define TOOLS_INGEST_INGEST_H

#include <errno.h>

#include "cachestore/host/read/index.h"
#include "cachestore/host/read/slots.h"
#include "cachestore/space/quota.h"

/* The file does not fit the quota. The ingest may go on with other files. */
#define INGEST_NO_ROOM (-EXFULL)

/* The seconds between commits: as a rule, and while a job may be waiting for the files. */
#define INGEST_COMMIT_SECONDS 1.0
#define INGEST_PROMPT_COMMIT_SECONDS 0.02

struct ingest;

/* A file whose bytes are arriving. */
struct ingest_file {
	struct cs_entry entry;
	struct ingest_draft *draft; /* NULL unless the file is large */
	uint32_t pack;		    /* after ingest_put(), its pack or CS_PACK_LARGE */
};

/* The caller holds the dataset's write lock. The index, slots and quota must outlive the ingest. */
int ingest_open(struct ingest **out, const struct cs_index *index, struct cs_slots *slots,
		struct cs_quota *quota, double commit_seconds);
/*
 * Commits, frees the ingest, and sets how much it has stored durably. Returns the first error of
 * any commit.
 */
int ingest_close(struct ingest *ingest, uint64_t *files, uint64_t *bytes);

/* Commits the small files at once. */
int ingest_commit(struct ingest *ingest);
/* Commits the small files, closes their packs, and sets the size at which later packs are full. */
int ingest_end_packs(struct ingest *ingest, uint64_t pack_size);
/* Takes files that the caller has dropped out of the running count that `larder status` reads. */
void ingest_note_dropped(struct ingest *ingest, uint64_t files, uint64_t bytes);
/* Returns whether a pack may still grow, or has files that are not committed. */
bool ingest_is_writing(struct ingest *ingest, uint32_t pack);

/* Starts a file, or returns INGEST_NO_ROOM. After a success, ingest_end() must follow. */
int ingest_begin(struct ingest *ingest, struct ingest_file *file, const struct cs_entry *entry);
/*
 * Takes all of a file that is smaller than CS_LARGE_MIN, or one range of a larger file. A range
 * starts at a multiple of CS_CHECKSUM_BLOCK.
 */
int ingest_put(struct ingest *ingest, struct ingest_file *file, uint64_t at, const char *data,
	       size_t length);
/*
 * Unless the file is `whole`, this releases its cost and discards its draft. A draft is synced
 * later, so the error that this returns may be that of an earlier large file.
 */
int ingest_end(struct ingest *ingest, struct ingest_file *file, bool whole);

#endif
