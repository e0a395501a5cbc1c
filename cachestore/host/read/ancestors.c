/* Parses the ancestors in a definition. cachestore/write/prefix_record.c records them. */
#include "cachestore/host/read/ancestors.h"

#include <stdlib.h>

/* Parses the ":NUMBER" at `*text`, and moves past it. At the end of the text it returns 0. */
static uint64_t parse_field(char **text)
{
	if (**text == '\0')
		return 0;
	return strtoull(*text + 1, text, 16);
}

static void parse_fields(struct cs_entry *out, char *text)
{
	*out = (struct cs_entry){ 0 };
#define PARSE(field) (out->field = parse_field(&text))
	CS_ANCESTOR_FIELDS(PARSE);
#undef PARSE
}

bool cs_ancestors_find(const struct cs_definition *definition, size_t length, struct cs_entry *out)
{
	const char *value = cs_definition_get(definition, CS_KEY_ANCESTOR, NULL);

	for (; value; value = cs_definition_get(definition, CS_KEY_ANCESTOR, value)) {
		char *fields;

		if (strtoull(value, &fields, 16) == length) {
			parse_fields(out, fields);
			return true;
		}
	}
	return false;
}
