/*
 * Records the ancestors and the mounts of an in-place prefix as text in its dataset's definition.
 * docs/format.md describes both values.
 */
#include "cachestore/write/prefix_record.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "cachestore/host/read/ancestors.h"
#include "cachestore/host/read/prefix_mounts.h"
#include "cachestore/write/dataset_file.h"

#define ANCESTORS_MAX 32
/* An ancestor's value has the length of its path, and the twelve CS_ANCESTOR_FIELDS. */
#define ANCESTOR_NUMBERS 13
#define ANCESTOR_VALUE_MAX (ANCESTOR_NUMBERS * sizeof(":0123456789abcdef"))

/* No more mounts are recorded than this. A job checks any others at the source. */
#define MOUNTS_MAX 256
#define MOUNT_WORD_LENGTH (CS_MOUNT_WORD_SIZE - 1)

static int add_ancestor(struct cs_definition *definition, size_t path_length, const struct stat *st)
{
	const struct cs_entry entry = cs_entry_from_stat(st);
	char value[ANCESTOR_VALUE_MAX];
	char *end = value;

	end += sprintf(end, "%zx", path_length);
#define APPEND_FIELD(field) (end += sprintf(end, ":%" PRIx64, (uint64_t)entry.field))
	CS_ANCESTOR_FIELDS(APPEND_FIELD);
#undef APPEND_FIELD
	return cs_definition_add(definition, CS_KEY_ANCESTOR, value);
}

int cs_ancestors_store(struct cs_definition *definition)
{
	struct stat root, prefix, st;
	char path[PATH_MAX];
	int rc = 0;

	snprintf(path, sizeof(path), "%s", cs_definition_get(definition, CS_KEY_PREFIX, NULL));
	if (stat("/", &root) != 0 || stat(path, &prefix) != 0)
		return 0;
	if (prefix.st_dev == root.st_dev)
		return 0;
	for (int count = 0; rc == 0 && count < ANCESTORS_MAX; count++) {
		char *last_slash = strrchr(path, '/');

		/* At the root this leaves an empty path, on which stat fails. */
		*last_slash = '\0';
		if (stat(path, &st) != 0 || st.st_dev != prefix.st_dev)
			break;
		rc = add_ancestor(definition, strlen(path), &st);
	}
	return rc;
}

/* The value of CS_KEY_MOUNTS, which has a word of fixed length for each mount. */
struct mount_list {
	unsigned count;
	char text[MOUNTS_MAX * CS_MOUNT_WORD_SIZE];
};

static void add_mount(const struct cs_prefix_mount *mount, void *arg)
{
	struct mount_list *list = arg;
	char *word;

	/*
	 * In a full list, each mount replaces the last one. The mount that holds the prefix is
	 * visited last, so it is always recorded.
	 */
	if (list->count == MOUNTS_MAX)
		list->count--;
	word = list->text + list->count * MOUNT_WORD_LENGTH;
	sprintf(word, "%016" PRIx64 ":%016" PRIx64 ",", mount->fingerprint, mount->dev);
	list->count++;
}

int cs_prefix_mounts_store(struct cs_definition *definition)
{
	const char *prefix = cs_definition_get(definition, CS_KEY_PREFIX, NULL);
	struct mount_list list = { 0 };
	char buffer[CS_LINE_MAX];
	const int rc = cs_prefix_mounts_each(prefix, buffer, add_mount, &list);

	return cs_definition_replace(definition, CS_KEY_MOUNTS, rc == 0 ? list.text : NULL);
}
