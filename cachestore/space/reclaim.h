/*
 * Returns the space that a dataset does not need, or may not keep. Readers may run throughout: a
 * slot is emptied or moved before its bytes go, and whoever has them open keeps them.
 *
 * The caller holds the dataset's lease, has no writer open, and gives writable slots. `quota`
 * bounds the copies that are made on the way, and may be NULL.
 */
#ifndef CACHESTORE_SPACE_RECLAIM_H
#define CACHESTORE_SPACE_RECLAIM_H

#include "cachestore/host/read/slots.h"
#include "cachestore/space/quota.h"
#include "cachestore/util/id_set.h"

/* How things stand afterwards. A cost is as from cs_file_cost(). */
struct cs_inventory {
	uint64_t missing_files, missing_bytes; /* what is left to fetch */
	uint64_t missing_cost, cached_cost;
	uint64_t lost_files;   /* how many had been cached, and were found damaged */
	uint64_t freed_bytes;  /* by giving up files that were sound */
	bool readers_affected; /* a file was removed or replaced, so readers should be told */
	bool lacked_space;     /* the disk had no room to rewrite the packs that hold waste */
};

/* Only counts. With slots that are not writable, it needs no lease and changes nothing. */
int cs_inventory(const struct cs_index *index, struct cs_slots *slots, struct cs_inventory *out);

/*
 * Brings the slots and packs into line with the index: forgets what is damaged, and removes what no
 * index has. In a shared dataset it also parts shared files from private ones, and opens just the
 * former to the group. On success every listed id has been provided.
 */
int cs_reclaim(const struct cs_index *index, struct cs_slots *slots, const struct cs_quota *quota,
	       struct cs_inventory *out);

/* These give up cached files until `bytes` are free, or only those of pinned jobs are left. */

/*
 * In a pool, first the copies of other nodes' files. Then whole packs, the newest first, and then
 * large files. With CS_TRIM_ALL, even pinned ones.
 */
#define CS_TRIM_ALL UINT64_MAX
int cs_trim(const struct cs_index *index, struct cs_slots *slots, const struct cs_quota *quota,
	    uint64_t bytes, struct cs_inventory *out);
/* Files that are not `listed`. Without room to copy the others out of a pack, they go too. */
int cs_trim_unlisted(const struct cs_index *index, struct cs_slots *slots,
		     const struct cs_quota *quota, const struct cs_id_set *listed, uint64_t bytes,
		     struct cs_inventory *out);

#endif
