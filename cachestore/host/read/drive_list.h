/*
 * The drive list: a cache's record of its drives. Each drive has a copy, so any of them leads to
 * the rest. A cache of one drive has no list.
 *
 * A drive is known by the id in its copy. Its path is only a hint, since a container may have it
 * elsewhere, and another directory may be at that path. A drive that cannot be found is
 *   - lost, if the caller has named its path: a fill makes it anew, and fetches its files again;
 *   - away, if the caller has not: its files are left as they are, for when it is back.
 *
 * Nothing here calls malloc.
 */
#ifndef CACHESTORE_HOST_READ_DRIVE_LIST_H
#define CACHESTORE_HOST_READ_DRIVE_LIST_H

#include "cachestore/host/base/format.h"
#include "cachestore/host/read/cache.h"

/*
 * Adds the recorded drives that can be found to `cache`, sorts its drives as they are recorded, and
 * notes whether any is away. For a cache of one drive with no list, it costs one system call.
 */
void cs_drive_list_apply(struct cs_cache *cache);

/* The rest are the steps of cs_drive_list_apply(). The tools use them to update the list. */

/*
 * Where the recorded drives are at present. This structure is too large for the stack of a host
 * program's thread, so cs_drive_search_open() maps memory for it.
 */
struct cs_drive_search {
	const struct cs_cache *given;	/* the drives that the user named */
	struct cs_disk_drive_list list; /* its count is 0 if the cache has no list */
	bool damaged;			/* there is no list because no copy is valid */
	/* For each drive in `list`: its directory, or NULL if it is away. */
	const char *dirs[CS_DRIVES_MAX];

	/* Scratch space. */
	struct cs_disk_drive_list copy; /* the copy that was read last */
	struct cs_disk_drive_list next; /* a second list, such as the one that is to be written */
	struct cs_cache arranged;
};

/*
 * Looks for the drives that the cache has recorded. `given` must outlive the search. Returns NULL
 * if there is no memory.
 */
struct cs_drive_search *cs_drive_search_open(const struct cs_cache *given);
void cs_drive_search_close(struct cs_drive_search *search);
/* Whether the search found one of the recorded drives in `dir`. */
bool cs_drive_search_found(const struct cs_drive_search *search, const char *dir);

/* The path of the copy on the drive in `dir`. */
char *cs_drive_list_path(char path[CS_PATH_MAX], const char *dir);
/* Reads and checks that copy. On failure the list has no drives. */
int cs_drive_list_read(struct cs_disk_drive_list *list, const char *dir);
/* The length of a list's file, in bytes. */
size_t cs_drive_list_size(const struct cs_disk_drive_list *list);
uint64_t cs_drive_list_checksum(const struct cs_disk_drive_list *list);
/* The number of the drive with that id in the list, or -1. */
int cs_drive_list_find(const struct cs_disk_drive_list *list, uint64_t id);

#endif
