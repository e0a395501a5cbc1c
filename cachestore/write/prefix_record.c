/* Stores an in-place prefix's ancestors and mounts in its dataset's definition. */
#include "cachestore/write/prefix_record.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "cachestore/host/read/ancestors.h"
#include "cachestore/host/read/prefix_mounts.h"
#include "cachestore/write/dataset_file.h"

#define ANCESTORS_MAX 32
#define ANCESTOR_VALUE_MAX (13 * sizeof(":0123456789abcdef"))
/* A job checks any further mounts at the source. */
#define MOUNTS_MAX 256

static int store_ancestor(struct cs_definition *definition, size_t length, struct cs_entry entry)
{
	char value[ANCESTOR_VALUE_MAX], *at = value + sprintf(value, "%zx", length);

#define PUT(field) (at += sprintf(at, ":%" PRIx64, (uint64_t)entry.field))
	CS_ANCESTOR_FIELDS(PUT);
	return cs_definition_add(definition, CS_KEY_ANCESTOR, value);
}

int cs_ancestors_store(struct cs_definition *definition)
{
	struct stat root, prefix, st;
	char path[PATH_MAX];
	int rc = 0;

	snprintf(path, sizeof(path), "%s", cs_definition_get(definition, CS_KEY_PREFIX, NULL));
	if (stat("/", &root) != 0 || stat(path, &prefix) != 0 || prefix.st_dev == root.st_dev)
		return 0;
	for (int count = 0; rc == 0 && count < ANCESTORS_MAX; count++) {
		*strrchr(path, '/') = '\0';
		if (stat(path, &st) != 0 || st.st_dev != prefix.st_dev)
			break;
		rc = store_ancestor(definition, strlen(path), cs_entry_from_stat(&st));
	}
	return rc;
}

struct words {
	unsigned count;
	char text[MOUNTS_MAX * CS_MOUNT_WORD_SIZE];
};

static void add_word(const struct cs_prefix_mount *mount, void *arg)
{
	struct words *words = arg;

	/* The mount that holds the prefix comes last, and must have room. */
	if (words->count == MOUNTS_MAX)
		words->count--;
	sprintf(words->text + words->count++ * (CS_MOUNT_WORD_SIZE - 1),
		"%016" PRIx64 ":%016" PRIx64 ",", mount->fingerprint, mount->dev);
}

int cs_prefix_mounts_store(struct cs_definition *definition)
{
	const char *prefix = cs_definition_get(definition, CS_KEY_PREFIX, NULL);
	struct words words = { 0 };
	char buffer[CS_LINE_MAX];
	const int rc = cs_prefix_mounts_each(prefix, buffer, add_word, &words);

	return cs_definition_replace(definition, CS_KEY_MOUNTS, rc == 0 ? words.text : NULL);
}
