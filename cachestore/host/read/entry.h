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

/* These values are stored in the index, so they must not change. */
enum cs_entry_flag {
	/* The source does not let the fill list this directory, or read this empty file. */
	CS_ENTRY_REFUSED = 1 << 0,
	/* Some names in this directory were left out of the index. */
	CS_ENTRY_PARTIAL = 1 << 1,
	/* This is a further hard link: an earlier name has the same id. */
	CS_ENTRY_ALIAS = 1 << 2,
	/* The source may renumber its inodes, so `ino` is no part of the version. */
	CS_ENTRY_LOOSE_INODE = 1 << 3,
	/* At the source this name is a symbolic link, and the entry describes its target. */
	CS_ENTRY_FOLLOWED = 1 << 4,
	/* The size and time come from a manifest, and the source may have another time. */
	CS_ENTRY_DECLARED = 1 << 5,
	/* This directory is known only from the paths of the files in it. */
	CS_ENTRY_IMPLIED = 1 << 6,
	/*
	 * The mode of this empty file refuses the fill's user, but an ACL lets that user read it.
	 */
	CS_ENTRY_ACL_READABLE = 1 << 7,
	/* In place, this is a sample or a directory of samples; see cachestore/indexer/kinds.h. */
	CS_ENTRY_BULK = 1 << 8,
	/* This file may have been fetched while a job was writing it. */
	CS_ENTRY_UNSETTLED = 1 << 9,

	/* In a shared dataset, the next two flags say what the group may do; see grants.h. */
	CS_ENTRY_HAS_GRANTS = 1 << 10,
	CS_ENTRY_GROUP_READS = 1 << 11,
	CS_ENTRY_GROUP_SEARCHES = 1 << 12,

	/* The size was found by reading the file, because its mount may list a wrong one. */
	CS_ENTRY_MEASURED = 1 << 13,
	/* The tag is that of a `larder serve` whose own source has no versions, so it proves
	 * nothing. */
	CS_ENTRY_UNVERSIONED = 1 << 14,
};

#define CS_TAG_MAX 255

/* Set in the locator of a member that can be reached only by reading its shard from the start. */
#define CS_LOCATOR_SEQUENTIAL (UINT64_C(1) << 63)

struct cs_entry {
	uint64_t id;
	uint64_t size;
	struct timespec mtime;
	uint32_t mode, uid, gid;
	uint32_t flags; /* of enum cs_entry_flag */

	/* These are set if the source is a file system. Otherwise `nlink` is 0. */
	uint64_t dev, ino, blocks;
	struct timespec ctime;
	uint32_t nlink;

	/* These two strings are borrowed, and do not end with a NUL. */
	uint32_t target_length;
	const char *target; /* of a symbolic link */
	const char *tag;    /* the version that the source gave, such as an ETag */
	uint32_t tag_length;
	/* 0, or if `tag` is an ETag in binary, 1 more than its number of parts; see etag.h. */
	uint32_t tag_packing;

	/* These are set for a member of a shard; see shard.h. Otherwise `shard` is 0. */
	uint64_t shard;
	/* The offset of its bytes in the shard, or CS_LOCATOR_SEQUENTIAL and its number there. */
	uint64_t locator;
};

/* Returns the id that a directory called `name` in `parent` has, or would have. */
uint64_t cs_child_id(uint64_t parent, const char *name, size_t length);
/* The same, for a path from the root. The path is empty, or starts with a slash. */
uint64_t cs_path_id(const char *path);

struct cs_entry cs_entry_from_stat(const struct stat *st);
/* Whether two entries are the same version of one file, and so have the same bytes. */
bool cs_entry_same_version(const struct cs_entry *a, const struct cs_entry *b);
/*
 * Returns a hash of what cs_entry_same_version() compares, but for the file's type. `seed` stands
 * for the source. Every node that lists the same version of a file there gets the same number.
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

/* Writes an entry as a record, with its tag as the source gave it, and returns its length. */
size_t cs_entry_encode(const struct cs_entry *entry, char record[CS_RECORD_MAX]);
/* The reverse. The entry's strings point into `record`. -EBADMSG: the record is malformed. */
int cs_entry_decode(struct cs_entry *entry, const void *record, size_t length);

#endif
