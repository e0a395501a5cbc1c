/* The rules by which a dataset's archives are unpacked. */
#include <string.h>

#include "cachestore/host/base/hash.h"
#include "tools/archive/extract.h"
#include "tools/listing/filter.h"

size_t extract_suffix_length(const char *path)
{
	static const char *const suffixes[] = { ".tar", ".tar.gz", ".tgz", ".zip" };
	const char *name = basename(path);
	const size_t whole = strlen(name);

	for (size_t i = 0; i < sizeof(suffixes) / sizeof(*suffixes); i++) {
		const size_t length = strlen(suffixes[i]);

		if (whole > length && strcasecmp(name + whole - length, suffixes[i]) == 0)
			return length;
	}
	return 0;
}

bool extract_is_wanted(const struct cs_definition *rules, const char *path)
{
	return filter_matches(rules, CS_KEY_UNPACK, path, false);
}

static uint64_t hash_patterns(const struct cs_definition *rules, const char *key, uint64_t hash)
{
	for (const char *value = NULL; (value = cs_definition_get(rules, key, value));)
		hash = cs_hash(value, strlen(value), hash);
	return cs_hash(key, strlen(key), hash);
}

uint64_t extract_naming_hash(const struct cs_definition *rules, bool is_root)
{
	return hash_patterns(rules, CS_KEY_UNPACK, is_root);
}

uint64_t extract_filter_hash(const struct cs_definition *rules, bool is_root)
{
	return hash_patterns(rules, FILTER_KEY_EXCLUDE,
			     is_root ? hash_patterns(rules, FILTER_KEY_INCLUDE, 0) : 0) |
	       1;
}

bool extract_has_same_rules(const struct extract *extract)
{
	const struct cs_shard *shard = extract->shard;

	return shard->id == cs_shard_id(shard->path, &shard->file,
					extract_naming_hash(extract->rules, extract->is_root)) &&
	       (!shard->filters ||
		shard->filters == extract_filter_hash(extract->rules, extract->is_root));
}
