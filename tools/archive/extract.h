/*
 * Walks the members of a shard, and those of any archives in it that are to be unpacked too.
 *
 * A first walk lists the members. It gives each a locator, which is the offset of its bytes in the
 * shard if they can be read straight from there, and otherwise its number in the walk, with
 * CS_LOCATOR_SEQUENTIAL. A later walk, by the same rules, gives the bytes of the second kind.
 *
 * Errors:  0 or a negative errno. -EBADMSG, with the reason in `why`: the shard cannot be unpacked.
 * Threads: walks may overlap, each with its own struct extract.
 */
#ifndef TOOLS_ARCHIVE_EXTRACT_H
#define TOOLS_ARCHIVE_EXTRACT_H

#include <sys/types.h>

#include "cachestore/host/read/shard.h"
#include "tools/source/common/source.h"

struct extract {
	const struct cs_definition *rules; /* has the patterns of --unpack and of the filters */
	const struct cs_shard *shard;
	int fd;	      /* a file with the shard's bytes, which the caller closes */
	bool is_root; /* the members are the dataset's root, and not in a directory of their own */

	/*
	 * Set `sink` to list the members, or `offer` to be called for each regular file. If either
	 * fails, the walk ends with its error, and `why` stays empty.
	 */
	struct sink *sink;
	int (*offer)(struct extract *extract, uint64_t locator);

	/* The walk sets the rest. */
	uint64_t members; /* after listing, as in struct cs_shard */
	bool filtered;	  /* other filters might have let in other members */
	char why[SOURCE_WHY_MAX];
	const char *member;   /* during `offer`, the path of the member */
	struct input *reader; /* private */
};

int extract_walk(struct extract *extract);
/*
 * During `offer`, reads the member's next `length` bytes. Set `last` if the member should end
 * there, so that its size and checksum are checked.
 */
int extract_read(struct extract *extract, char *data, size_t length, bool last);

/* The rest is in extract_rules.c. */

/* Returns whether the rules say to unpack the file. */
bool extract_is_wanted(const struct cs_definition *rules, const char *path);
/* Hashes the rules that decide the members' names, for cs_shard_id(). */
uint64_t extract_naming_hash(const struct cs_definition *rules, bool is_root);
/* Hashes the filters that choose among the members, for `filters` in struct cs_shard. */
uint64_t extract_filter_hash(const struct cs_definition *rules, bool is_root);
/* Returns whether the shard was listed by these rules. If not, its locators may not match. */
bool extract_has_same_rules(const struct extract *extract);
/* Returns the length of ".tar", ".tar.gz", ".tgz" or ".zip" at the end of a path, or 0. */
size_t extract_suffix_length(const char *path);

#endif
