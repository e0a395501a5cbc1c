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

/* More than any disk, and safe to add to. */
#define CS_UNLIMITED (INT64_C(1) << 60)

#define CS_DRIVES_MAX 16
#define CS_DRIVE_SEPARATOR ":"

/* The directories of one cache, which may lie on several drives. Empty when zeroed. */
struct cs_cache {
	unsigned drive_count;
	/*
	 * A file whose bytes are on none of these may be on another, so it is not to be
	 * forgotten.
	 */
	bool may_lack_drives;
	bool home_is_away; /* according to the roster */
	union {
		char dir[CS_CACHE_PATH_MAX]; /* the first: its home, which has all but some bytes */
		char drives[CS_DRIVES_MAX][CS_CACHE_PATH_MAX];
	};
};

/* Ignores one that it has. -ENAMETOOLONG, or -E2BIG: there are too many. */
int cs_cache_add_drive(struct cs_cache *cache, const char *dir);
/* Call once all are added. It adds those that the cache has recorded, and puts the home first. */
void cs_cache_find_home(struct cs_cache *cache);
/* Whether a directory is a cache's home. */
bool cs_cache_is_home(const char *dir);
/* As LARDER_CACHE has it. Returns `out`. */
char *cs_cache_format(char out[CS_DRIVES_MAX * CS_CACHE_PATH_MAX], const struct cs_cache *cache);

/* The user's cache when none is named. -EPERM: it belongs to someone else; `out` is still set. */
int cs_cache_default(char out[CS_CACHE_PATH_MAX]);

/* Calls `visit` with the name of each dataset, until it returns other than 0. */
int cs_cache_each(const char *cache, int (*visit)(const char *name, void *arg), void *arg);

void cs_cache_name_of(char name[CS_NAME_MAX], const char *prefix);
/* False if the prefix was too long to spell in the name. */
bool cs_cache_prefix_of(char prefix[CS_NAME_MAX], const char *name);

/* The user who filled a dataset, or the caller if there is no such dataset. */
uid_t cs_cache_owner_of(const char *cache, const char *name);

struct cs_disk_cache;

/* Checks and maps the cache's own file. The caller unmaps it. */
int cs_cache_map_file(struct cs_disk_cache **out, const char *cache, int prot);
/* Whether a directory of the cache has a file or directory of that name. */
bool cs_cache_dir_has(const char *dir, const char *name);

/* Follows a cache's announcements without system calls. Zero it before first use. */
struct cs_watch {
	struct cs_disk_cache *_Atomic file;
	uint64_t dev, ino;
};

/*
 * Attaches to the cache, or to the one that has replaced it: 1 if so, 0 if nothing changed.
 * Calls must not overlap one another, but may overlap cs_watch_count(). Nothing is ever unmapped.
 */
int cs_watch_attach(struct cs_watch *watch, const char *cache);
/* A number that changes with each announcement. */
uint64_t cs_watch_count(const struct cs_watch *watch);

/* Starts each line of the shim's debug log that says why it cannot serve. `doctor` looks for it. */
#define CS_NOT_SERVED "cannot serve: "

/* As strerror(-rc), in English, with the store's own meanings. */
const char *cs_strerror(int rc);

#endif
