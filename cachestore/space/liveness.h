/* What a dataset has on the disk, and how much of that is of use. Private to cachestore/. */
#ifndef CACHESTORE_SPACE_LIVENESS_H
#define CACHESTORE_SPACE_LIVENESS_H

#include "cachestore/space/reclaim.h"

struct cs_liveness_pack {
	uint32_t number, alignment;
	uint64_t size;	 /* 0 once it is removed */
	uint64_t live;	 /* bytes that some index has */
	uint64_t wanted; /* of those */
	uint64_t shared; /* likewise: the bytes that the group may read */
	bool exposed;	 /* its mode lets the group read it */
	bool pinned;	 /* it has files that only a pinned index has, which the source may not */
	bool chosen;	 /* for removal */
	int fd;		 /* open while what is wanted of it is being moved, else -1 */
};

struct cs_liveness_large {
	uint64_t id, size;
	bool wanted, pinned;
	bool shared, exposed; /* as of a pack */
};

/* Set the first three, and zero the rest. */
struct cs_liveness {
	const struct cs_index *index;
	struct cs_slots *slots; /* if writable, pins count, and what is damaged is forgotten */
	const struct cs_id_set *listed; /* what is wanted, besides pinned files; NULL for all */

	struct cs_inventory inventory;
	struct cs_liveness_pack *packs; /* by number */
	size_t pack_count;
	struct cs_liveness_large *large; /* by id */
	size_t large_count;
	struct cs_index *pins;
	size_t pin_count;

	/* Only with writable slots, and in a shared dataset. Else nothing is shared or exposed. */
	bool is_sharing;
	struct cs_id_set shared;     /* what the group may read */
	struct cs_id_set pins_allow; /* what it may go on reading from pinned indexes */
};

/* May be repeated. Release it either way. */
int cs_liveness_scan(struct cs_liveness *liveness);
void cs_liveness_release(struct cs_liveness *liveness);

/* These give NULL if there is none. */
struct cs_liveness_pack *cs_liveness_find_pack(const struct cs_liveness *liveness, uint32_t number);
struct cs_liveness_large *cs_liveness_find_large(const struct cs_liveness *liveness, uint64_t id);

struct cs_liveness_file {
	const struct cs_entry *entry;
	bool wanted, pinned;
};

/* Calls `visit` once for each file that has bytes, in the index or a pinned one, until it fails. */
int cs_liveness_each(struct cs_liveness *liveness,
		     int (*visit)(struct cs_liveness *liveness, struct cs_liveness_file file,
				  void *arg),
		     void *arg);

#endif
