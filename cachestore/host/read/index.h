/*
 * The index: every name in a dataset as of one listing. It never changes once published.
 *
 * Errors: -EBADMSG if it is damaged. From version 2 on, every answer is checked as it is read.
 * Threads: everything but open and close may overlap, makes no system call, and is safe in a
 * signal handler. An open index holds a mapping and no descriptor, and survives fork.
 * Lifetime: an entry's target and tag, and a directory's path, point into the mapping. A scan's
 * name lasts only until the scan moves, and a scan that has started must not be copied.
 */
#ifndef CACHESTORE_HOST_READ_INDEX_H
#define CACHESTORE_HOST_READ_INDEX_H

#include "cachestore/host/read/dataset.h"
#include "cachestore/host/read/entry.h"
#include "cachestore/host/read/layer.h"

struct cs_totals {
	uint64_t files; /* every name that is not a directory */
	uint64_t directories;
	uint64_t bytes;	    /* of regular files, with hard links counted once */
	uint8_t digest[16]; /* a hash of the listing, which is the same on every node */
};

struct cs_index {
	const char *map;	     /* one range of addresses, which holds both layers */
	size_t map_length;	     /* 0 when the index is closed */
	uint32_t version;	     /* of the format */
	struct cs_layer base, delta; /* an index without a delta is whole, and is its own base */
	uint64_t generation;	     /* counts the dataset's indexes, from 1 */
	uint64_t snapshot_id;	     /* tells this index from every other, of any dataset */
	uint64_t next_id;	     /* above the id of every file that the dataset has ever had */
	uid_t owner;		     /* the user whose fill wrote it */
	time_t written_at;
	struct cs_totals totals;
	struct cs_entry root;
};

static inline bool cs_index_has_delta(const struct cs_index *index)
{
	return index->delta.length > 0;
}

/* Opens the published index. It checks only both ends of each file, in constant time. */
int cs_index_open(struct cs_index *index, const struct cs_dataset *dataset);
/*
 * The same, for a file that is already open. The caller may close `fd`, but the mapping can keep
 * its locks alive until the index is closed. -ESTALE: the file is a delta whose base is gone.
 */
int cs_index_map(struct cs_index *index, const struct cs_dataset *dataset, int fd);
/* Accepts a zeroed or closed index. */
void cs_index_close(struct cs_index *index);

/* Gets the snapshot id of the base that the index in `fd` needs, or 0 if that index is whole. */
int cs_index_read_base_id(const struct cs_dataset *dataset, int fd, uint64_t *base_id);
/* Returns the path that an index has while it is the base of another. */
char *cs_index_base_path(char path[CS_PATH_MAX], const struct cs_dataset *dataset,
			 uint64_t snapshot_id);

/* Finds a name in the directory whose id is `dir`. -ENOENT: there is no such name. */
int cs_index_find(const struct cs_index *index, uint64_t dir, const char *name, size_t length,
		  struct cs_entry *out);
/* The same, for a caller that already has the name's cs_child_id() as `hash`. */
int cs_index_find_hashed(const struct cs_index *index, uint64_t dir, struct cs_bytes name,
			 uint64_t hash, struct cs_entry *out);

/*
 * Finds a name by its path from the root, which has no leading slash. It follows no symbolic link.
 * `*position` is set to what cs_scan_tell() would give for the name, or to 0 on failure.
 */
int cs_index_locate(const struct cs_index *index, const char *path, struct cs_entry *out,
		    uint64_t *position);

/* Where a scan is in one layer. */
struct cs_scan_layer {
	struct cs_block_row row;
	int rc; /* 1 while there is a row, 0 at the layer's end, or an error */
};

/* A scan goes through the names in an index: grouped by directory, and sorted by their bytes. */
struct cs_scan {
	uint64_t dir;		  /* the id of the directory that the name is in */
	struct cs_bytes dir_path; /* from the root; set only in a scan of all directories */
	struct cs_bytes name;
	struct cs_entry entry;

	/* The rest are private. */
	const struct cs_index *index;
	uint64_t only_dir; /* the one directory that is being listed, or 0 for all */
	uint64_t position;
	union {
		struct cs_btree_cursor v1;
		struct {
			struct cs_scan_layer base, delta;
			int comparison; /* of the base's key with the delta's */
			char name_buffer[CS_BLOCK_NAME_SIZE];
		};
	};
};

/* Each of these returns 1 with a name in `scan`, 0 at the end, or an error. */

/* Starts a scan of every name but the root. */
int cs_scan_all(struct cs_scan *scan, const struct cs_index *index);
/* The same, but from where `path` is or would be. `dir_path` is not valid in such a scan. */
int cs_scan_from(struct cs_scan *scan, const struct cs_index *index, const char *path);
/*
 * Starts a scan of one directory: from its start if `position` is 0, or from a cs_scan_tell().
 * -EINVAL: no valid name is at that position.
 */
int cs_scan_dir(struct cs_scan *scan, const struct cs_index *index, uint64_t dir,
		uint64_t position);
int cs_scan_next(struct cs_scan *scan);

/* Returns the position of the current name, which is at least 2^16 and below 2^62. */
uint64_t cs_scan_tell(const struct cs_scan *scan);

/*
 * The rest are private to cachestore/. They move through every row, and return as those above do.
 * At a directory's header, they set `dir` and `dir_path`, and make `name` empty.
 */

/* Goes to the first row whose key is not less than that of `name` in `dir`. */
int cs_scan_seek(struct cs_scan *scan, const struct cs_index *index, uint64_t dir,
		 struct cs_bytes name);
int cs_scan_step(struct cs_scan *scan);
/* Gets the row at a position, from which the scan cannot move on. -EINVAL: none is there. */
int cs_scan_peek(struct cs_scan *scan, const struct cs_index *index, uint64_t position);

#endif
