/*
 * The rules by which a dataset's archives are unpacked. The index stores hashes of them with each
 * shard, so that a later fill can tell whether the shard's listing still holds. Those hashes are
 * part of the stored format.
 */
#include <string.h>

#include "cachestore/host/base/hash.h"
#include "tools/archive/extract.h"
#include "tools/listing/filter.h"

size_t extract_suffix_length(const char *path)
{
	static const char *const suffixes[] = { ".tar", ".tar.gz", ".tgz", ".zip" };
	const char *name = basename(path);
	const size_t name_length = strlen(name);

	for (size_t i = 0; i < sizeof(suffixes) / sizeof(*suffixes); i++) {
		const size_t length = strlen(suffixes[i]);

		if (name_length > length &&
		    strcasecmp(name + name_length - length, suffixes[i]) == 0)
			return length;
	}
	return 0;
}

bool extract_is_wanted(const struct cs_definition *rules, const char *path)
{
	return filter_matches(rules, CS_KEY_UNPACK, path, false);
}

/* Goes on from `hash` with each pattern that the rules have under `key`, and then with the key. */
static uint64_t hash_patterns(const struct cs_definition *rules, const char *key, uint64_t hash)
{
	for (const char *pattern = cs_definition_get(rules, key, NULL); pattern;
	     pattern = cs_definition_get(rules, key, pattern))
		hash = cs_hash(pattern, strlen(pattern), hash);
	return cs_hash(key, strlen(key), hash);
}

uint64_t extract_naming_hash(const struct cs_definition *rules, bool is_root)
{
	return hash_patterns(rules, CS_KEY_UNPACK, is_root ? 1 : 0);
}

uint64_t extract_filter_hash(const struct cs_definition *rules, bool is_root)
{
	uint64_t hash = 0;

	/* Unless the members are the root, --include chooses among shards and not members. */
	if (is_root)
		hash = hash_patterns(rules, FILTER_KEY_INCLUDE, hash);
	hash = hash_patterns(rules, FILTER_KEY_EXCLUDE, hash);
	/* The result must not be 0, which stands for a shard that was not filtered. */
	return hash | 1;
}

bool extract_has_same_rules(const struct extract *extract)
{
	const struct cs_shard *shard = extract->shard;
	const uint64_t naming = extract_naming_hash(extract->rules, extract->is_root);

	if (shard->id != cs_shard_id(shard->path, &shard->file, naming))
		return false;
	if (shard->filters == 0)
		return true;
	return shard->filters == extract_filter_hash(extract->rules, extract->is_root);
}
