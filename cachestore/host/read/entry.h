/* What the index knows about one name. Nothing here makes a system call. */
#ifndef CACHESTORE_HOST_READ_ENTRY_H
#define CACHESTORE_HOST_READ_ENTRY_H

#include <limits.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/stat.h>

/* A directory's id is a hash of its path, with the top bit set. Other ids count up from 1. */
#define CS_ROOT_ID (UINT64_C(1) << 63)

/* These values are stored. */
enum cs_entry_flag {
	CS_ENTRY_REFUSED = 1 << 0,	/* a directory or empty file that the source withholds */
	CS_ENTRY_PARTIAL = 1 << 1,	/* a directory from which names were left out */
	CS_ENTRY_ALIAS = 1 << 2,	/* a further hard link: an earlier name has the same id */
	CS_ENTRY_LOOSE_INODE = 1 << 3,	/* the source may renumber it, so `ino` is no version tag */
	CS_ENTRY_FOLLOWED = 1 << 4,	/* at the source it is a symbolic link to this */
	CS_ENTRY_DECLARED = 1 << 5,	/* as a manifest has it: the source's time may be another */
	CS_ENTRY_IMPLIED = 1 << 6,	/* a directory that is known only from the paths in it */
	CS_ENTRY_ACL_READABLE = 1 << 7, /* an empty file that only an ACL lets the fill read */
	CS_ENTRY_BULK = 1 << 8,		/* in place, a sample or a directory of them; see kinds.h */
	CS_ENTRY_UNSETTLED = 1 << 9,	/* it may have been fetched while a job was writing it */

	/* In a shared dataset; see grants.h. */
	CS_ENTRY_HAS_GRANTS = 1 << 10, /* the next two hold what the source lets the group do */
	CS_ENTRY_GROUP_READS = 1 << 11,
	CS_ENTRY_GROUP_SEARCHES = 1 << 12,

	CS_ENTRY_MEASURED = 1 << 13, /* the size was found by reading: the mount may list another */
};

#define CS_TAG_MAX 255

/* Set in the place of a member that can only be had by reading its shard from the start. */
#define CS_LOCATOR_SEQUENTIAL (UINT64_C(1) << 63)

struct cs_entry {
	uint64_t id;
	uint64_t size;
	struct timespec mtime;
	uint32_t mode, uid, gid;
	uint32_t flags;

	/* From a source that is a file system; otherwise `nlink` is 0. */
	uint64_t dev, ino, blocks;
	struct timespec ctime;
	uint32_t nlink;

	uint32_t target_length;
	const char *target; /* of a symbolic link; borrowed, and without a NUL */
	const char *tag;    /* an ETag; likewise */
	uint32_t tag_length;

	/* Of a member of an archive; otherwise `shard` is 0. See shard.h. */
	uint64_t shard;
	uint64_t locator; /* the offset of its bytes there, or else its number */
};

/* The id that a directory called `name` in `parent` has, or would have. */
uint64_t cs_child_id(uint64_t parent, const char *name, size_t length);
/* The same for a path below the root, which is empty or starts with a slash. */
uint64_t cs_path_id(const char *path);

struct cs_entry cs_entry_from_stat(const struct stat *st);
/* Whether two entries are the same version of one file, and so have the same bytes. */
bool cs_entry_same_version(const struct cs_entry *a, const struct cs_entry *b);
/*
 * A number that is the same for entries of one version, on any node that lists the source for which
 * `seed` stands.
 */
uint64_t cs_entry_version(const struct cs_entry *entry, uint64_t seed);
/* Whether a file that was found in a source directory is the version that was listed. */
bool cs_entry_matches(const struct cs_entry *listed, const struct stat *found);

/* Whether the entry has bytes of its own to cache. */
static inline bool cs_entry_has_bytes(const struct cs_entry *entry)
{
	return S_ISREG(entry->mode) && entry->size > 0 && !(entry->flags & CS_ENTRY_ALIAS);
}

#define CS_RECORD_MAX (128 + CS_TAG_MAX + PATH_MAX)

/* Returns the record's length. */
size_t cs_entry_encode(const struct cs_entry *entry, char record[CS_RECORD_MAX]);
int cs_entry_decode(struct cs_entry *entry, const void *record, size_t length);

#endif
