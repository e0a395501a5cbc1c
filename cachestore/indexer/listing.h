/*
 * A listing: all the names that a fill has found at the source, on their way to becoming an index.
 * Its memory use is bounded, however many names it has.
 *
 * First add every name, in any order. Then compare the listing with the published index, and
 * publish it if they differ. No name may be added once the listing has been annotated, compared or
 * published.
 *
 * Errors:  0 or a negative errno.
 * Threads: calls on one listing must not overlap.
 */
#ifndef CACHESTORE_INDEXER_LISTING_H
#define CACHESTORE_INDEXER_LISTING_H

#include "cachestore/host/read/shard.h"
#include "cachestore/host/runtime/dirty_set.h"

/* The usual value for the `memory` of cs_listing_open(). */
#define CS_LISTING_MEMORY (128 << 20)

struct cs_listing;

/* How a listing differs from the previous index. */
struct cs_changes {
	uint64_t added, changed, removed; /* these count every name but directories */
	uint64_t names; /* all the listing's names, with directories but without the root */
	bool any;	/* whether anything differs, even just a directory's time */
};

/*
 * `dataset` must outlive the listing. Names beyond `memory` bytes spill to a file in the dataset's
 * scratch directory.
 */
int cs_listing_open(struct cs_listing **out, const struct cs_dataset *dataset, size_t memory);
/* Accepts NULL. */
void cs_listing_close(struct cs_listing *listing);

/*
 * Lets the listing keep only what differs from `old`, and read the rest back from there. That saves
 * memory, time and writes, and changes no result. Call this at most once, before adding a name.
 * `old` may be NULL, and must stay open until the listing has been published or last compared.
 */
void cs_listing_base_on(struct cs_listing *listing, const struct cs_index *old);

/*
 * Adds a name. `path` is relative to the root, which itself is "". Every directory must be added,
 * including the root. The entry's id is ignored, except that a member's id must be its number in
 * its shard. A shard's id must stand for the same members, in the same order, in every listing.
 *
 * If two entries have the same path, only one is kept. A directory wins over a file, and a listed
 * directory over an implied one. A member wins over a file that is not one, and a later member of a
 * shard over an earlier one.
 *
 * -EINVAL: the path has an empty, "." or ".." component.
 * -ENAMETOOLONG: the path, a name in it, the link's target or the version tag is too long.
 */
int cs_listing_add(struct cs_listing *listing, const char *path, const struct cs_entry *entry);
/*
 * Adds every directory above `path`, for a source that lists only files. Each gets the attributes
 * in `dir`, which the caller has flagged with CS_ENTRY_IMPLIED.
 */
int cs_listing_add_parents(struct cs_listing *listing, const char *path,
			   const struct cs_entry *dir);
/* Adds a shard's own record. Its members are added as names, with cs_listing_add(). */
int cs_listing_add_shard(struct cs_listing *listing, const struct cs_shard *shard);

/* Says which names the user wants live. A match on a directory applies to everything below it. */
struct cs_live_patterns {
	bool (*match)(struct cs_live_patterns *patterns, const char *path, bool is_dir);
};

/*
 * Completes the listing of an in-place dataset, once every name has been added. It makes each name
 * bulk or live, and makes the files that jobs have written count as changed. `patterns` may be
 * NULL, and `ticket` comes from cs_dirty_set_begin_listing(). `patterns` and `dirty` must stay
 * valid for as long as the listing is compared or published.
 */
int cs_listing_annotate(struct cs_listing *listing, struct cs_live_patterns *patterns,
			const struct cs_dirty_set *dirty, uint32_t ticket);

/* `lost` is called for each file that is dropped because a different entry has the same path. */
struct cs_clashes {
	void (*lost)(struct cs_clashes *clashes, const char *path, const struct cs_entry *loser,
		     const struct cs_entry *winner);
};

/*
 * Counts how the listing differs from `old`, which is NULL if there is no index yet. `clashes` may
 * be NULL. -ENOTUNIQ: the paths of two directories have the same hash.
 */
int cs_listing_compare(struct cs_listing *listing, const struct cs_index *old,
		       struct cs_clashes *clashes, struct cs_changes *out);

enum cs_change {
	CS_CHANGE_NONE,
	CS_CHANGE_ADDED,
	CS_CHANGE_CHANGED,
	CS_CHANGE_REMOVED
};

struct cs_differences {
	void (*found)(struct cs_differences *differences, const char *path, enum cs_change change);
};

/* Calls `found` for each file that cs_listing_compare() counts as added, changed or removed. */
int cs_listing_report_changes(struct cs_listing *listing, const struct cs_index *old,
			      struct cs_differences *differences);

/*
 * Writes the listing as the dataset's index, and atomically replaces `old`, which may be NULL.
 * Files that have not changed keep their ids, and so keep their cached bytes.
 */
int cs_listing_publish(struct cs_listing *listing, const struct cs_index *old);

#endif
