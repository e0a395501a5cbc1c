#include "cachestore/host/read/ancestors.h"

#include <stdlib.h>

bool cs_ancestors_find(const struct cs_definition *definition, size_t length, struct cs_entry *out)
{
	for (const char *value = NULL;
	     (value = cs_definition_get(definition, CS_KEY_ANCESTOR, value));) {
		char *at;

		if (strtoull(value, &at, 16) != length)
			continue;
		*out = (struct cs_entry){ 0 };
#define TAKE(field) (out->field = *at ? strtoull(at + 1, &at, 16) : 0)
		CS_ANCESTOR_FIELDS(TAKE);
		return true;
	}
	return false;
}
