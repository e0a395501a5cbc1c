/* The table of the kinds of source. No other file outside a kind's own folder names a kind. */
#include "tools/source/kinds.h"

#include <stdio.h>
#include <string.h>

/* Each row names a struct source_kind. Messages list the schemes in this order. */
#define SOURCE_KINDS(X)                                                                            \
	X(directory_kind)                                                                          \
	X(s3_kind)                                                                                 \
	X(http_source_kind)                                                                        \
	X(larder_source_kind)

#define AS_DECLARATION(kind) extern const struct source_kind kind;
SOURCE_KINDS(AS_DECLARATION)

#define AS_POINTER(kind) &(kind),
static const struct source_kind *const kinds[] = { SOURCE_KINDS(AS_POINTER) };

#define KIND_COUNT (sizeof(kinds) / sizeof(kinds[0]))
#define SCHEME_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789+"

static bool has_scheme(const struct source_kind *kind, const char *scheme, size_t length)
{
	for (size_t i = 0; i < SOURCE_SCHEMES_MAX && kind->schemes[i]; i++)
		if (strlen(kind->schemes[i]) == length &&
		    strncasecmp(kind->schemes[i], scheme, length) == 0)
			return true;
	return false;
}

const struct source_kind *source_kind_with_scheme(const char *scheme, size_t length)
{
	for (size_t i = 0; i < KIND_COUNT; i++)
		if (has_scheme(kinds[i], scheme, length))
			return kinds[i];
	return NULL;
}

const struct source_kind *source_kind_with_option(const char *key)
{
	for (size_t i = 0; i < KIND_COUNT; i++)
		if (source_kind_option(kinds[i], key))
			return kinds[i];
	return NULL;
}

const char *source_list_schemes(char out[SOURCE_SCHEME_LIST_MAX])
{
	const char *schemes[KIND_COUNT * SOURCE_SCHEMES_MAX];
	size_t count = 0;

	for (size_t i = 0; i < KIND_COUNT; i++)
		for (size_t j = 0; j < SOURCE_SCHEMES_MAX && kinds[i]->schemes[j]; j++)
			schemes[count++] = kinds[i]->schemes[j];

	*out = '\0';
	for (size_t i = 0; i < count; i++) {
		const char *separator = i + 1 < count ? ", " : " or ";
		const size_t length = strlen(out);

		snprintf(out + length, SOURCE_SCHEME_LIST_MAX - length, "%s%s://",
			 i > 0 ? separator : "", schemes[i]);
	}
	return out;
}

size_t source_scheme_length(const char *address)
{
	const size_t length = strspn(address, SCHEME_CHARACTERS);

	return strncmp(address + length, "://", strlen("://")) == 0 ? length : 0;
}

const struct source_kind *source_kind_of(const char *address)
{
	const struct source_kind *kind =
		source_kind_with_scheme(address, source_scheme_length(address));

	return kind ? kind : &directory_kind;
}

int source_open(struct source **out, const char *tree, const struct cs_definition *definition,
		const struct source_tuning *tuning)
{
	return source_kind_of(tree)->open(out, tree, definition, tuning);
}
