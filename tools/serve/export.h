/*
 * A dataset, opened for one request. Since each request opens its own, the server never holds on to
 * an old index or a removed pack.
 *
 * Threads: an export belongs to the thread of its request's connection.
 */
#ifndef TOOLS_SERVE_EXPORT_H
#define TOOLS_SERVE_EXPORT_H

#include "cachestore/host/read/index.h"
#include "cachestore/read/file_reader.h"

struct exported {
	struct cs_dataset dataset;
	struct cs_index index;
	struct cs_slots slots;
	struct cs_pack_cache *packs;
	uint64_t source_identity; /* the seed of its files' versions */
};

/* Returns 0 or a negative errno. -ENOENT: this user can read no dataset at that prefix. */
int export_open(struct exported **out, const struct cs_cache *cache, const char *prefix);
/* Accepts NULL. */
void export_close(struct exported *exported);

/*
 * Gets a number that tells a large file's cached bytes from any others that it may have had.
 * Returns false unless the file is complete.
 */
bool export_stamp(struct exported *exported, const struct cs_entry *entry, uint32_t *out);

/*
 * Reads and checks a range within a file. Returns false if that is not cached, or is damaged, which
 * it reports to the next fill.
 */
bool export_read(struct exported *exported, const struct cs_entry *entry, char *data, size_t length,
		 uint64_t offset);

#endif
