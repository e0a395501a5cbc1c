#include "tools/fill/settings.h"

#include <string.h>

#include "cachestore/write/dataset_file.h"
#include "tools/cluster/nodes.h"
#include "tools/listing/filter.h"
#include "tools/source/s3/s3.h"
#include "tools/util/report.h"

struct setting {
	const char *key;
	enum {
		SETTING_SWITCH,
		SETTING_VALUE,
		SETTING_PATTERNS
	} kind;
};

static const struct setting settings[] = {
	{ FILTER_KEY_INCLUDE, SETTING_PATTERNS },
	{ FILTER_KEY_EXCLUDE, SETTING_PATTERNS },
	{ SOURCE_KEY_MANIFEST, SETTING_VALUE },
	{ CS_KEY_UNPACK, SETTING_PATTERNS },
	{ S3_KEY_ENDPOINT, SETTING_VALUE },
	{ S3_KEY_UNSIGNED, SETTING_SWITCH },
	{ S3_KEY_REQUESTER_PAYS, SETTING_SWITCH },
	{ SOURCE_KEY_FOLLOW_LINKS, SETTING_SWITCH },
	{ "live", SETTING_PATTERNS },
	{ CS_KEY_IMMUTABLE, SETTING_SWITCH },
	{ CS_KEY_MAX_SIZE, SETTING_VALUE },
	{ CS_KEY_MIN_FREE, SETTING_VALUE },
	{ CS_KEY_SHARE, SETTING_VALUE },
	{ NODES_KEY_PEERS, SETTING_VALUE },
	{ NODES_KEY_NODE, SETTING_VALUE },
};

static bool has_value(const struct cs_definition *definition, const char *key, const char *wanted)
{
	for (const char *value = NULL; (value = cs_definition_get(definition, key, value));)
		if (strcmp(value, wanted) == 0)
			return true;
	return false;
}

static bool has_all_of(const struct cs_definition *definition, const struct cs_definition *other,
		       const char *key)
{
	for (const char *value = NULL; (value = cs_definition_get(other, key, value));)
		if (!has_value(definition, key, value))
			return false;
	return true;
}

bool settings_agree(const struct cs_definition *a, const struct cs_definition *b, const char *key)
{
	return has_all_of(a, b, key) && has_all_of(b, a, key);
}

int settings_copy(struct cs_definition *to, const struct cs_definition *from, const char *key)
{
	int rc = 0;

	while (cs_definition_get(to, key, NULL))
		cs_definition_replace(to, key, NULL);
	for (const char *value = NULL; rc == 0 && (value = cs_definition_get(from, key, value));)
		rc = cs_definition_add(to, key, value);
	return rc;
}

static void report_loss(const struct cs_definition *after, const struct setting *setting,
			const char *value)
{
	const char *prefix = cs_definition_get(after, CS_KEY_PREFIX, NULL);
	const char *remedy = cs_definition_get(after, setting->key, NULL)
				     ? "the patterns that a fill is given replace all those stored"
				     : "a fill that is given only the prefix keeps it";

	if (setting->kind == SETTING_SWITCH)
		report("'%s' no longer has --%s (%s)", prefix, setting->key, remedy);
	else
		report("'%s' no longer has --%s '%s' (%s)", prefix, setting->key, value, remedy);
}

void settings_report_dropped(const struct cs_definition *before, const struct cs_definition *after,
			     bool by_prefix)
{
	for (size_t i = 0; i < sizeof(settings) / sizeof(*settings); i++) {
		const char *key = settings[i].key;

		if (settings[i].kind != SETTING_PATTERNS &&
		    (by_prefix || cs_definition_get(after, key, NULL)))
			continue;
		for (const char *value = NULL; (value = cs_definition_get(before, key, value));)
			if (!has_value(after, key, value))
				report_loss(after, &settings[i], value);
	}
}
