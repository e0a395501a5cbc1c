/*
 * Takes fetched bytes into the cache: small files into packs, and large ones, which arrive in
 * ranges, into files of their own. It commits every second, so little is lost to a kill.
 *
 * Threads: everything but open and close may overlap.
 */
#ifndef TOOLS_FILL_STORE_H
#define TOOLS_FILL_STORE_H

#include "cachestore/slots.h"
#include "tools/source/source.h"

struct store;
/* A large file whose ranges are still arriving. */
struct store_draft;

int store_open(struct store **out, struct cs_slots *slots, uint64_t dataset_bytes);
/* Commits, and says how much has been stored for good. Returns the first error of any commit. */
int store_close(struct store *store, uint64_t *files, uint64_t *bytes);

/* A whole file, smaller than CS_LARGE_MIN. */
int store_put(struct store *store, const struct fetch *fetch);

int store_draft_begin(struct store *store, struct store_draft **out, const struct cs_entry *entry);
/* A range that starts at a multiple of CS_CHECKSUM_BLOCK. */
int store_draft_put(struct store *store, struct store_draft *draft, const struct fetch *fetch);
/* Frees the draft, after storing it if it is `whole`. */
int store_draft_end(struct store *store, struct store_draft *draft, bool whole);

#endif
