/*
 * The index: every name in a dataset as of one listing. It never changes once published.
 *
 * Threads: everything but open and close may overlap, makes no system call, and is safe in a
 * signal handler. An open index holds a mapping and no descriptor, and survives fork.
 * Lifetime: names and link targets point into the mapping.
 */
#ifndef CACHESTORE_HOST_READ_INDEX_H
#define CACHESTORE_HOST_READ_INDEX_H

#include "cachestore/host/read/btree.h"
#include "cachestore/host/read/dataset.h"
#include "cachestore/host/read/entry.h"

struct cs_totals {
	uint64_t files; /* every name that is not a directory */
	uint64_t directories;
	uint64_t bytes;	    /* of regular files, with hard links counted once */
	uint8_t digest[16]; /* a hash of the listing, which is the same on every node */
};

struct cs_index {
	struct cs_btree tree;
	const uint64_t *hash_cells; /* see hash_index.h */
	uint64_t buckets;	    /* how many of those cells a search may start at */
	size_t map_length;	    /* 0 when the index is closed */
	uint64_t generation;	    /* counts the dataset's indexes, from 1 */
	uint64_t snapshot_id;	    /* tells this index from every other, of any dataset */
	uint64_t next_id;	    /* above the id of every file that the dataset has ever had */
	uid_t owner;		    /* the user whose fill wrote it */
	time_t written_at;
	struct cs_totals totals;
	struct cs_entry root;
};

/* Opens the published index. It checks only the start and the end of the file, in constant time. */
int cs_index_open(struct cs_index *index, const struct cs_dataset *dataset);
/*
 * The same, for a file that is already open. The caller may close `fd`, but the mapping can keep
 * its locks alive until the index is closed.
 */
int cs_index_map(struct cs_index *index, const struct cs_dataset *dataset, int fd);
/* Accepts a zeroed or closed index. */
void cs_index_close(struct cs_index *index);

/* Finds a name in the directory whose id is `dir`. -ENOENT: there is no such name. */
int cs_index_find(const struct cs_index *index, uint64_t dir, const char *name, size_t length,
		  struct cs_entry *out);

/*
 * Finds a name by its path from the root, which has no leading slash. It follows no symbolic link.
 * `*position` is set to what cs_scan_tell() would give for the name, or to 0 on failure.
 */
int cs_index_locate(const struct cs_index *index, const char *path, struct cs_entry *out,
		    uint64_t *position);

/* A scan goes through the names in an index: grouped by directory, and sorted by their bytes. */
struct cs_scan {
	struct cs_btree_cursor cursor;
	uint64_t only_dir;	  /* the one directory that is being listed, or 0 for all */
	struct cs_bytes dir_path; /* from the root; set only in a scan of all directories */
	struct cs_bytes name;
	struct cs_entry entry;
};

/* Each of these returns 1 with a name in `scan`, 0 at the end, or an error. */

/* Starts a scan of every name but the root. */
int cs_scan_all(struct cs_scan *scan, const struct cs_index *index);
/* Starts a scan of one directory: from its start if `position` is 0, or from a cs_scan_tell(). */
int cs_scan_dir(struct cs_scan *scan, const struct cs_index *index, uint64_t dir,
		uint64_t position);
int cs_scan_next(struct cs_scan *scan);

/* Returns the position of the current name, which is at least 2^16 and below 2^62. */
uint64_t cs_scan_tell(const struct cs_scan *scan);

#endif
