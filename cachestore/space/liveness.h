/*
 * Finds what a dataset has on the disk, and how much of that is still of use. Only cachestore/space
 * includes this header.
 *
 * A file is "live" if the published index or a pinned one lists it, and "pinned" if only a pinned
 * index does, so that the source may no longer have it. A file is "shared" if the dataset's group
 * may read it, and a pack or large file is "exposed" if its mode lets the group read it.
 */
#ifndef CACHESTORE_SPACE_LIVENESS_H
#define CACHESTORE_SPACE_LIVENESS_H

#include "cachestore/space/reclaim.h"

struct cs_liveness_pack {
	uint32_t number, alignment;
	uint64_t size;	 /* of the file; 0 once it is removed */
	uint64_t live;	 /* the bytes of its live files */
	uint64_t wanted; /* the part of `live` that is to be kept */
	uint64_t shared; /* the part of `live` that is shared */
	bool exposed;
	bool pinned; /* it has a pinned file */
	bool chosen; /* it is about to be removed */
	int fd;	     /* open while its wanted files are being copied out, and otherwise -1 */
};

static inline bool cs_liveness_has_private_files(const struct cs_liveness_pack *pack)
{
	return pack->shared < pack->live;
}

struct cs_liveness_large {
	uint64_t id;
	uint64_t size;	  /* of the bytes that are stored, without the holes */
	uint64_t lacking; /* the bytes that a partial file does not have */
	bool is_partial;
	bool lacks_table; /* it is complete, and has no valid table */
	bool wanted, pinned;
	bool shared, exposed;
};

/* Set the first three fields, and zero the rest. */
struct cs_liveness {
	const struct cs_index *index;
	/* If these are writable, a scan counts pinned and partial files, and drops any damage. */
	struct cs_slots *slots;
	/* The files that are wanted, besides pinned ones. With NULL, every live file is wanted. */
	const struct cs_id_set *keep;

	struct cs_inventory inventory;
	struct cs_liveness_pack *packs; /* sorted by number */
	size_t pack_count;
	struct cs_liveness_large *large; /* sorted by id */
	size_t large_count;
	struct cs_id_set partial; /* the ids that have a name in CS_DIR_PARTIAL */
	struct cs_index *pins;	  /* the replaced indexes that jobs have pinned */
	size_t pin_count;

	/*
	 * Unless the slots are writable and the dataset has a group, nothing is shared or exposed.
	 */
	bool is_sharing;
	struct cs_id_set shared;
	struct cs_id_set pins_allow; /* what the group may go on reading through pinned indexes */
};

/*
 * Fills in the rest, and may be called again to bring it up to date. Release the structure even if
 * this fails.
 */
int cs_liveness_scan(struct cs_liveness *liveness);
void cs_liveness_release(struct cs_liveness *liveness);

/* These return NULL if the scan found no such pack or large file. */
struct cs_liveness_pack *cs_liveness_find_pack(const struct cs_liveness *liveness, uint32_t number);
struct cs_liveness_large *cs_liveness_find_large(const struct cs_liveness *liveness, uint64_t id);

struct cs_liveness_file {
	const struct cs_entry *entry;
	bool wanted, pinned;
};

typedef int cs_liveness_visit_fn(struct cs_liveness *liveness, struct cs_liveness_file file,
				 void *arg);

/* Calls `visit` once for each live file that has bytes, and stops at its first error. */
int cs_liveness_each(struct cs_liveness *liveness, cs_liveness_visit_fn *visit, void *arg);

/* The rest is shared between liveness.c and liveness_large.c. */

bool cs_liveness_is_exposed(const struct cs_liveness *liveness, int fd);
int cs_liveness_list_partial(struct cs_liveness *liveness);
/* These return 1 with what the disk says of a large file, 0 if it is of no use, or an error. */
int cs_liveness_examine_complete(const struct cs_liveness *liveness, const struct cs_entry *entry,
				 struct cs_liveness_large *out);
int cs_liveness_examine_partial(const struct cs_liveness *liveness, const struct cs_entry *entry,
				struct cs_liveness_large *out);

#endif
