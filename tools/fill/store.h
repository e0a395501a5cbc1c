/*
 * Takes fetched bytes into the cache: small files into packs, and large ones, which arrive in
 * pieces, into files of their own. It commits every second, so little is lost to a kill.
 *
 * Threads: everything but open and close may overlap.
 */
#ifndef TOOLS_FILL_STORE_H
#define TOOLS_FILL_STORE_H

#include "cachestore/slots.h"

struct store;

/* A file whose bytes are arriving. */
struct store_file {
	struct cs_entry entry;
	struct store_draft *draft; /* if it is large */
};

int store_open(struct store **out, struct cs_slots *slots, uint64_t dataset_bytes);
/* Commits, and says how much has been stored for good. Returns the first error of any commit. */
int store_close(struct store *store, uint64_t *files, uint64_t *bytes);

/* What the entry points to must outlive the store. */
int store_begin(struct store *store, struct store_file *file, const struct cs_entry *entry);
/* All of a file under CS_LARGE_MIN; or a piece, at a multiple of CS_CHECKSUM_BLOCK, of a larger. */
int store_put(struct store *store, struct store_file *file, uint64_t at, const char *data,
	      size_t length);
/* A large file is kept only if it is `whole`. */
int store_end(struct store *store, struct store_file *file, bool whole);

#endif
