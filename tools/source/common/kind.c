/* Helpers for the descriptors of the kinds of source. */
#include "tools/source/common/kind.h"

#include <string.h>

#include "tools/net/url.h"

const struct source_option *source_kind_option(const struct source_kind *kind, const char *key)
{
	for (size_t i = 0; i < SOURCE_OPTIONS_MAX && kind->options[i].key; i++)
		if (strcmp(kind->options[i].key, key) == 0)
			return &kind->options[i];
	return NULL;
}

bool source_url_has_path(const char *address)
{
	return *url_path(address) != '\0';
}
