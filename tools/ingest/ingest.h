/*
 * Takes fetched bytes into the cache: small files into packs, and large ones, which arrive in
 * pieces, into files of their own. It commits as it goes, so little is lost to a kill, and it
 * takes each file's room first.
 *
 * Threads: everything but open and close may overlap.
 */
#ifndef TOOLS_INGEST_INGEST_H
#define TOOLS_INGEST_INGEST_H

#include <errno.h>

#include "cachestore/host/read/index.h"
#include "cachestore/host/read/slots.h"
#include "cachestore/space/quota.h"

#define INGEST_NO_ROOM (-EXFULL)
/* Seconds between commits: as a rule, and while a job may be waiting for the files. */
#define INGEST_STEADY 1.0
#define INGEST_PROMPT 0.02

struct ingest;

/* A file whose bytes are arriving. */
struct ingest_file {
	struct cs_entry entry;
	struct ingest_draft *draft; /* if it is large */
	uint32_t pack;		    /* once it has been put, where it went */
};

int ingest_open(struct ingest **out, const struct cs_index *index, struct cs_slots *slots,
		struct cs_quota *room, double commit_seconds);
/* Commits, and says how much has been stored for good. Returns the first error of any commit. */
int ingest_close(struct ingest *store, uint64_t *files, uint64_t *bytes);

/*
 * Commits the small files now. With a `pack_size`, it also ends their packs, and goes on in
 * that size.
 */
int ingest_commit(struct ingest *store, uint64_t pack_size);
/* The caller has given up files that were stored, and the dataset's tally is to know. */
void ingest_note_loss(struct ingest *store, uint64_t files, uint64_t bytes);
/* Whether a pack may yet grow, or has files that are not committed. */
bool ingest_is_writing(struct ingest *store, uint32_t pack);

/* INGEST_NO_ROOM is no fault of the store, which may go on. */
int ingest_begin(struct ingest *store, struct ingest_file *file, const struct cs_entry *entry);
/* All of a file under CS_LARGE_MIN; or a piece, at a multiple of CS_CHECKSUM_BLOCK, of a larger. */
int ingest_put(struct ingest *store, struct ingest_file *file, uint64_t at, const char *data,
	       size_t length);
/* A large file is kept only if it is `whole`. */
int ingest_end(struct ingest *store, struct ingest_file *file, bool whole);

#endif
