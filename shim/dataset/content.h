/* Finds the bytes of a regular file: in the cache if it can, and else in the source. */
#ifndef SHIM_DATASET_CONTENT_H
#define SHIM_DATASET_CONTENT_H

#include "cachestore/host/read/source.h"
#include "shim/dataset/catalog.h"
#include "shim/dataset/content_copy.h"
#include "shim/dataset/packs.h"

/* One version of one file. The pointers are borrowed. */
struct version {
	struct catalog_ref *catalog_ref;
	struct catalog *catalog;
	struct dataset *dataset;
	const char *path; /* canonical, so it starts with the prefix */
	struct cs_entry entry;
	_Atomic uint64_t
		*seen; /* for a file that is read in ranges: as in its first cs_miss_response */
};

enum content_kind {
	CONTENT_PACKED,	 /* a range of `pack`, which is NULL for an empty file */
	CONTENT_LOCAL,	 /* `fd` is a local file with just those bytes */
	CONTENT_RANGED,	 /* they are to be read through miss.h, a range at a time */
	CONTENT_SOURCE,	 /* `fd` is the source's file, and was that version when opened */
	CONTENT_CHANGED, /* in place only: the source has no such version any more */
};

struct content {
	enum content_kind kind;
	struct cs_open_pack *pack;
	uint64_t offset;
	int fd;
	bool missed; /* set even on failure */
};

/*
 * The caller owns the pack's reference, or the descriptor, which is read-only, has the lowest free
 * number and is opened with `flags`. With `need_fd` the kind is neither CONTENT_PACKED nor
 * CONTENT_RANGED.
 * SHIM_RETRY: the catalog is outdated. -ESTALE: the source has changed. -EIO: damage.
 */
int content_open(struct content *out, const struct version *version, int flags, bool need_fd);

/* The same with `need_fd`, from the cache alone. -ENODATA: it is not cached. */
int content_open_cached(struct content *out, const struct version *version, int flags);
/* The same from the source alone, but with -ESTALE in the place of CONTENT_CHANGED. */
int content_open_source(struct content *out, const struct version *version, int flags);

bool content_is_cached(struct dataset *dataset, const struct cs_entry *entry);

/* Objects and the members of archives are not files that the kernel could open. */
static inline bool content_is_file_at_source(const struct dataset *dataset,
					     const struct cs_entry *entry)
{
	/* Only the agent can check the version of a measured file. */
	return cs_source_is_path(dataset->source) && !entry->shard &&
	       !((entry->flags & CS_ENTRY_MEASURED) && entry->size > 0);
}

#endif
