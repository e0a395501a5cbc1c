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

#define STORE_NO_ROOM (-EXFULL)
/* Seconds between commits: as a rule, and while a job may be waiting for the files. */
#define STORE_STEADY 1.0
#define STORE_PROMPT 0.02

struct store;

/* A file whose bytes are arriving. */
struct store_file {
	struct cs_entry entry;
	struct store_draft *draft; /* if it is large */
	uint32_t pack;		   /* once it has been put, where it went */
};

int store_open(struct store **out, const struct cs_index *index, struct cs_slots *slots,
	       struct cs_room *room, double commit_seconds);
/* Commits, and says how much has been stored for good. Returns the first error of any commit. */
int store_close(struct store *store, uint64_t *files, uint64_t *bytes);

/*
 * Commits the small files now. With a `pack_size`, it also ends their packs, and goes on in
 * that size.
 */
int store_commit(struct store *store, uint64_t pack_size);
/* The caller has given up files that were stored, and the dataset's tally is to know. */
void store_note_loss(struct store *store, uint64_t files, uint64_t bytes);
/* Whether a pack may yet grow, or has files that are not committed. */
bool store_is_writing(struct store *store, uint32_t pack);

/* STORE_NO_ROOM is no fault of the store, which may go on. */
int store_begin(struct store *store, struct store_file *file, const struct cs_entry *entry);
/* All of a file under CS_LARGE_MIN; or a piece, at a multiple of CS_CHECKSUM_BLOCK, of a larger. */
int store_put(struct store *store, struct store_file *file, uint64_t at, const char *data,
	      size_t length);
/* A large file is kept only if it is `whole`. */
int store_end(struct store *store, struct store_file *file, bool whole);

#endif
