/*
 * A cache: a directory of datasets, each named after the prefix where it is served.
 *
 * Errors, here and throughout cachestore/: 0 or a negative errno. -EBADMSG means a damaged file,
 * and -EPROTO a format version or feature that this build does not know.
 */
#ifndef CACHESTORE_HOST_READ_CACHE_H
#define CACHESTORE_HOST_READ_CACHE_H

#include <limits.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>

#include "cachestore/host/base/path.h"

/* A size that is larger than any disk, but can still be added to without overflow. */
#define CS_UNLIMITED (INT64_C(1) << 60)

#define CS_DRIVES_MAX 16
#define CS_DRIVE_SEPARATOR ":"

/*
 * The directories of one cache, which may lie on several drives. The first is the cache's home. It
 * has everything but the packs and large files that are on the others. Empty when zeroed.
 */
struct cs_cache {
	unsigned drive_count;
	/*
	 * The cache may have a drive that is not among these. A file whose bytes cannot be found
	 * may be on that drive, so its slot must be left alone.
	 */
	bool may_lack_drives;
	bool home_is_away; /* the drive list names a home that was not found */
	union {
		char dir[CS_CACHE_PATH_MAX]; /* the home, which is drives[0] */
		char drives[CS_DRIVES_MAX][CS_CACHE_PATH_MAX];
	};
};

/*
 * Adds a drive, unless the cache already has it. -ENAMETOOLONG: the path is too long. -E2BIG: there
 * are too many drives.
 */
int cs_cache_add_drive(struct cs_cache *cache, const char *dir);
/*
 * Adds the drives that the cache has recorded in its drive list, and puts the home first. Call it
 * after the last cs_cache_add_drive().
 */
void cs_cache_find_home(struct cs_cache *cache);
/* Whether a directory is a cache's home. */
bool cs_cache_is_home(const char *dir);
/* Writes the drives as a value for LARDER_CACHE, and returns `out`. */
char *cs_cache_format(char out[CS_DRIVES_MAX * CS_CACHE_PATH_MAX], const struct cs_cache *cache);

/*
 * Writes the path of the cache that the user gets when none is named. -EPERM: that directory
 * belongs to someone else; `out` is still set.
 */
int cs_cache_default(char out[CS_CACHE_PATH_MAX]);

/*
 * Calls `visit` with the name of each dataset. It stops at a result that is not 0, and returns it.
 */
int cs_cache_each(const char *cache, int (*visit)(const char *name, void *arg), void *arg);

/* Writes the name of the dataset that is served at `prefix`: "+data+coco" for "/data/coco". */
void cs_cache_name_of(char name[CS_NAME_MAX], const char *prefix);
/*
 * The reverse. Returns false if the name is a hash, because the prefix was too long to spell out.
 */
bool cs_cache_prefix_of(char prefix[CS_NAME_MAX], const char *name);

/* Returns the user who filled a dataset, or the caller if there is no such dataset. */
uid_t cs_cache_owner_of(const char *cache, const char *name);

struct cs_disk_cache;

/* Checks and maps the cache's own file. The caller unmaps it. */
int cs_cache_map_file(struct cs_disk_cache **out, const char *cache, int prot);
/* Whether a directory of the cache has a file or directory of that name. */
bool cs_cache_dir_has(const char *dir, const char *name);

/*
 * A watch tells a reader, without a system call, that a writer has announced a change to the cache.
 * It maps the count of changes in the cache's own file. Zero it before its first use.
 */
struct cs_watch {
	struct cs_disk_cache *_Atomic file;
	uint64_t dev, ino; /* of that file */
};

/*
 * Attaches to the cache, or to a new one that has replaced it. Returns 1 if it did, 0 if it was
 * already attached, or an error. Calls must not overlap one another. They may overlap
 * cs_watch_count(), which is why an earlier mapping is never unmapped.
 */
int cs_watch_attach(struct cs_watch *watch, const char *cache);
/* Returns a number that changes with each announcement, or 0 if the watch is not attached. */
uint64_t cs_watch_count(const struct cs_watch *watch);

/* Starts each line of the shim's debug log that says why it cannot serve. `doctor` looks for it. */
#define CS_NOT_SERVED "cannot serve: "

/* As strerror(-rc), but in English, and with the store's meanings for EBADMSG and EPROTO. */
const char *cs_strerror(int rc);

#endif
