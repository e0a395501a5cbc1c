/*
 * What the user's processes on this node have written in an in-place dataset since it was listed.
 * The index is out of date for whatever is marked here, so readers ask the source instead.
 *
 * This is a run-time file, outside the stored format. A false mark costs only speed, so the table
 * keeps hashes, and when it overflows everything counts as marked. So it does in a new table.
 *
 * Threads: marks and queries may overlap, across processes too, and make no system call.
 */
#ifndef CACHESTORE_HOST_RUNTIME_DIRTY_SET_H
#define CACHESTORE_HOST_RUNTIME_DIRTY_SET_H

#include "cachestore/host/read/cache.h"

struct cs_written {
	struct cs_written_table *table;
	bool writable;
	uint64_t ino;
	char path[CS_PATH_MAX];
};

/* Makes the table if there is none, or with `mend` if it is damaged. Read-only if it must be. */
int cs_written_open(struct cs_written *written, const char *cache, const char *prefix, bool mend);
/* Accepts a zeroed or closed table. */
void cs_written_close(struct cs_written *written);
/* Whether the table has been deleted or cut short, so that others no longer mark this one. */
bool cs_written_is_lost(const struct cs_written *written);

/* A name's key is its cs_child_id(). This is the key of a file's content and attributes. */
uint64_t cs_written_inode_key(uint64_t ino);

/* The key that says that a name may now be another directory's, with other files below it. */
uint64_t cs_written_replaced_key(uint64_t name_key);
/* The key that says that files in a directory may be renamed where the shim cannot see it. */
uint64_t cs_written_temporary_key(uint64_t name_key);

/* The table must be writable. */
void cs_written_mark(struct cs_written *written, uint64_t key);
/* Makes the marks last through a power cut. */
int cs_written_sync(const struct cs_written *written);
bool cs_written_any(const struct cs_written *written);
bool cs_written_has(const struct cs_written *written, uint64_t key);
/* The same, but false for a key that counts only because the table has overflowed. */
bool cs_written_has_exactly(const struct cs_written *written, uint64_t key);
/* Whether everything will still count as marked once that ticket, which may be 0, has expired. */
bool cs_written_overflows(const struct cs_written *written, uint32_t ticket);
/* A number that changes after each mark. */
uint64_t cs_written_sequence(const struct cs_written *written);

/*
 * A write that is under way may be missed by a listing, so a writer locks the table from before
 * its marks until it is done, and no mark expires meanwhile. Returns a descriptor to close then.
 */
int cs_written_lock(const struct cs_written *written);

/* Call before listing. Returns a ticket for cs_written_expire(). */
uint32_t cs_written_begin_listing(struct cs_written *written);
/* Drops the marks that the listing has taken in. Call once it is published and announced. */
void cs_written_expire(struct cs_written *written, uint32_t ticket);

#endif
