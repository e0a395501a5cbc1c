/*
 * Walks the members of a shard, and those of the archives in it that are to be unpacked too.
 * One walk lists them. Another, by the same rules, gives the bytes of those that have no offset.
 */
#ifndef TOOLS_ARCHIVE_EXTRACT_H
#define TOOLS_ARCHIVE_EXTRACT_H

#include <sys/types.h>

#include "cachestore/host/read/shard.h"
#include "tools/source/common/source.h"

struct extract {
	const struct cs_definition *rules;
	const struct cs_shard *shard;
	int fd;	      /* has the shard's bytes */
	bool is_root; /* its members are the dataset's root, and not in a directory of their own */

	/* Set one of these. An error of theirs ends the walk, and `why` stays empty. */
	struct sink *sink;
	int (*offer)(struct extract *extract, uint64_t place);

	uint64_t members; /* as in struct cs_shard, after listing */
	bool filtered;	  /* other filters might have let in other members */
	char why[SOURCE_WHY_MAX];
	const char *member; /* the path of the one on offer */
	struct input *reader;
};

int extract_walk(struct extract *extract);
/* Within `offer`: fills `data` from the member, which ends there if `last`. May set `why`. */
int extract_read(struct extract *extract, char *data, size_t length, bool last);

/* Whether the file is one to unpack. */
bool extract_is_wanted(const struct cs_definition *rules, const char *path);
/* Numbers for the rules: as cs_shard_id() takes, and as `filters` in struct cs_shard. */
uint64_t extract_naming_hash(const struct cs_definition *rules, bool is_root);
uint64_t extract_filter_hash(const struct cs_definition *rules, bool is_root);
/* Whether the shard was listed by these rules. If not, its members may have other numbers now. */
bool extract_has_same_rules(const struct extract *extract);
/* The length of ".tar", ".tar.gz", ".tgz" or ".zip" at the end of a path, or 0. */
size_t extract_suffix_length(const char *path);

#endif
