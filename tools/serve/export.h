/*
 * A dataset as one request sees it. Each opens its own, so a server never holds on to an old index
 * or a removed pack.
 */
#ifndef TOOLS_SERVE_EXPORT_H
#define TOOLS_SERVE_EXPORT_H

#include "cachestore/host/read/index.h"
#include "cachestore/read/file_reader.h"

struct exported {
	struct cs_dataset dataset;
	struct cs_index index;
	struct cs_slots slots;
	uint64_t identity; /* of its source */
	struct cs_pack_cache *packs;
};

/* -ENOENT: the cache has no dataset at that prefix that this user may read. */
int export_open(struct exported **out, const struct cs_cache *cache, const char *prefix);
/* Accepts NULL. */
void export_close(struct exported *exported);

/*
 * Reads a range within a file. False if that is not cached, or is damaged: all of a file is checked
 * against its checksum.
 */
bool export_read(struct exported *exported, const struct cs_entry *entry, char *data, size_t length,
		 uint64_t offset);

#endif
