/*
 * A listing of a source on its way to becoming an index. Memory is bounded whatever its size.
 *
 * Add every name, in any order; compare it with the published index; then publish it.
 * Threads: calls must not overlap.
 */
#ifndef CACHESTORE_INDEXER_LISTING_H
#define CACHESTORE_INDEXER_LISTING_H

#include "cachestore/host/read/shard.h"
#include "cachestore/host/runtime/dirty_set.h"

#define CS_LISTING_MEMORY (128 << 20)

struct cs_listing;

/* How a listing differs from the index before it. The counts leave out directories. */
struct cs_changes {
	uint64_t added, changed, removed;
	uint64_t names; /* in the listing, of any kind, but for the root */
	bool any;	/* whether anything differs, be it only a directory's time */
};

/* `dataset` must outlive the listing. `memory` bounds the sort, which spills to the dataset. */
int cs_listing_open(struct cs_listing **out, const struct cs_dataset *dataset, size_t memory);
/* Accepts NULL. */
void cs_listing_close(struct cs_listing *listing);

/*
 * `path` is relative, with no empty, "." or ".." component; the root is "". Every directory must be
 * added, the root too. Of two entries with one path, a directory wins over a file, a real directory
 * over an implied one, a member over any other file, and a later member of a shard over an earlier.
 * An entry's id is ignored, except that a member's tells its order in the shard.
 */
int cs_listing_add(struct cs_listing *listing, const char *path, const struct cs_entry *entry);
/* Adds every directory above `path`, as `dir`, which is marked CS_ENTRY_IMPLIED. */
int cs_listing_add_parents(struct cs_listing *listing, const char *path,
			   const struct cs_entry *dir);
int cs_listing_add_shard(struct cs_listing *listing, const struct cs_shard *shard);

/* The names that the user wants live. What matches a directory applies to all below it. */
struct cs_live_patterns {
	bool (*match)(struct cs_live_patterns *patterns, const char *path, bool is_dir);
};

/*
 * For a dataset in place, once all is added: gives each name its kind, and has the files that jobs
 * have written count as changed. `patterns` may be NULL, and `ticket` is from
 * cs_dirty_set_begin_listing(). The arguments must outlive the listing's use.
 */
int cs_listing_annotate(struct cs_listing *listing, struct cs_live_patterns *patterns,
			const struct cs_dirty_set *dirty, uint32_t ticket);

/* Told of each file that lost its path to a different entry. */
struct cs_clashes {
	void (*lost)(struct cs_clashes *clashes, const char *path, const struct cs_entry *loser,
		     const struct cs_entry *winner);
};

/*
 * `old` is NULL if there is no index yet, and `clashes` may be NULL.
 * -ENOTUNIQ: the paths of two directories hash alike.
 */
int cs_listing_compare(struct cs_listing *listing, const struct cs_index *old,
		       struct cs_clashes *clashes, struct cs_changes *out);

enum cs_change {
	CS_CHANGE_NONE,
	CS_CHANGE_ADDED,
	CS_CHANGE_CHANGED,
	CS_CHANGE_REMOVED
};

/* Told of each file that such a comparison counts. */
struct cs_differences {
	void (*found)(struct cs_differences *differences, const char *path, enum cs_change change);
};

int cs_listing_differ(struct cs_listing *listing, const struct cs_index *old,
		      struct cs_differences *differences);

/* Atomically replaces the index. Unchanged files keep their ids, and so their cached bytes. */
int cs_listing_publish(struct cs_listing *listing, const struct cs_index *old);

#endif
