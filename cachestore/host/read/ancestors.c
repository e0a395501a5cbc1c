#include "cachestore/host/read/ancestors.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define KEY_ANCESTOR "ancestor"
#define ANCESTORS_MAX 32

/* A value is the length of the path and then these, all in hexadecimal with colons between. */
/* clang-format off */
#define FIELDS(X) \
	X(dev); X(ino); X(mode); X(nlink); X(uid); X(gid); X(size); X(blocks); \
	X(mtime.tv_sec); X(mtime.tv_nsec); X(ctime.tv_sec); X(ctime.tv_nsec)
/* clang-format on */
#define VALUE_MAX (13 * sizeof(":0123456789abcdef"))

static int store_one(struct cs_definition *definition, size_t length, struct cs_entry entry)
{
	char value[VALUE_MAX], *at = value + sprintf(value, "%zx", length);

#define PUT(field) (at += sprintf(at, ":%" PRIx64, (uint64_t)entry.field))
	FIELDS(PUT);
	return cs_definition_add(definition, KEY_ANCESTOR, value);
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
		rc = store_one(definition, strlen(path), cs_entry_from_stat(&st));
	}
	return rc;
}

bool cs_ancestors_find(const struct cs_definition *definition, size_t length, struct cs_entry *out)
{
	for (const char *value = NULL;
	     (value = cs_definition_get(definition, KEY_ANCESTOR, value));) {
		char *at;

		if (strtoull(value, &at, 16) != length)
			continue;
		*out = (struct cs_entry){ 0 };
#define TAKE(field) (out->field = *at ? strtoull(at + 1, &at, 16) : 0)
		FIELDS(TAKE);
		return true;
	}
	return false;
}
