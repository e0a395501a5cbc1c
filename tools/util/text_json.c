/* Makes JSON values of names and counts that jansson cannot take as they are. */
#include <stdlib.h>
#include <string.h>

#include "cachestore/host/read/cache.h"
#include "tools/util/text.h"

json_t *text_json(const char *text)
{
	static const char replacement[] = "\uFFFD";
	char *clean = malloc(strlen(text) * strlen(replacement) + 1), *end = clean;
	json_t *string;

	if (!clean)
		return NULL;
	while (*text) {
		size_t length = text_char_length(text);

		end = length ? mempcpy(end, text, length) : stpcpy(end, replacement);
		text += length ? length : 1;
	}
	string = json_stringn(clean, end - clean);
	free(clean);
	return string;
}

json_t *text_json_count(uint64_t count)
{
	return count < CS_UNLIMITED ? json_integer((json_int_t)count) : json_null();
}
