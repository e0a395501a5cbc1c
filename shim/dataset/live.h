/*
 * Checks names at the source of a dataset in place, so that the cache answers only for what is
 * unchanged. cachestore/indexer/kinds.h says which names are live.
 */
#ifndef SHIM_DATASET_LIVE_H
#define SHIM_DATASET_LIVE_H

#include "cachestore/host/read/large.h"
#include "shim/dataset/dataset.h"

/* Whether the dataset's names are checked at all. Accepts NULL. */
static inline bool live_applies_to(const struct dataset *dataset)
{
	return dataset && dataset->in_place && !dataset->immutable && !dataset->pin;
}

/* Whether a name of that dataset is checked, by a call that opens it or by another. */
static inline bool live_needs_check(const struct dataset *dataset, const struct cs_entry *entry,
				    bool opens)
{
	const bool is_large = S_ISREG(entry->mode) && entry->size >= CS_LARGE_MIN;

	return (!(entry->flags & CS_ENTRY_BULK) || (opens && is_large)) && live_applies_to(dataset);
}

/* Whether the cache may answer for the entry at `path`: it is unchanged, or the source is gone. */
bool live_check(const struct dataset *dataset, const struct cs_entry *entry, const char *path,
		bool opens);
/* Whether a file that was found at the source is that entry, unchanged. */
bool live_matches(const struct cs_entry *entry, const struct stat *found);
/* Whether the entry's source is deleted, unmounted or failing. If so, the user has been warned. */
bool live_source_is_gone(const struct dataset *dataset, const struct cs_entry *entry,
			 const char *path);
/* Whether the entry's name may still exist, as another directory, when its source is unmounted. */
bool live_may_be_mount_point(const struct dataset *dataset, const struct cs_entry *entry);

/* As fstatat, but a network file system asks its server, as it does for an open. */
int live_stat(int dirfd, const char *path, struct stat *st, int flags);
/* Call before the program takes a range lock, which the close of any descriptor would end. */
void live_note_range_lock(void);

#endif
