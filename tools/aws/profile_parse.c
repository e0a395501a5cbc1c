/*
 * Parses one section of an AWS configuration file. The format is INI, with one addition: a key that
 * has no value is the parent of the more deeply indented lines below it.
 *
 *	[profile work]
 *	region = eu-west-1
 *	s3 =
 *	  addressing_style = path
 */
#include <ctype.h>
#include <stdio.h>
#include <string.h>

#include "tools/aws/profile.h"
#include "tools/util/text.h"

#define KEY_MAX 128
#define BYTE_ORDER_MARK "\xef\xbb\xbf"

/* The latest key that was not nested, if it had no value. */
struct parent {
	char key[KEY_MAX]; /* empty if there is none */
	size_t indent;
};

static char *remove_quotes(char *text)
{
	const size_t length = strlen(text);

	if (length < 2 || text[0] != '"' || text[length - 1] != '"')
		return text;
	text[length - 1] = '\0';
	return text + 1;
}

/* Returns whether `header`, the text after a '[', starts the wanted section. It is changed. */
static bool is_wanted_section(char *header, const char *kind, const char *name)
{
	const size_t kind_length = strlen(kind);

	header[strcspn(header, "]")] = '\0';
	text_trim(header);
	if (strncmp(header, kind, kind_length) != 0)
		return false;
	if (kind_length > 0 && !isblank((unsigned char)header[kind_length]))
		return false;
	header = text_trim(header + kind_length);
	return strcmp(remove_quotes(header), name) == 0;
}

/* Cuts "Key = value" in two, leaving "key" at `line`. Returns the value, or NULL for a bad line. */
static const char *split_setting(char *line)
{
	char *separator = strpbrk(line, "=:");

	if (!separator)
		return NULL;
	*separator = '\0';
	text_trim(line);
	if (*line == '\0' || strlen(line) >= KEY_MAX)
		return NULL;
	for (char *letter = line; *letter; letter++)
		*letter = (char)tolower((unsigned char)*letter);
	return text_trim(separator + 1);
}

/* Returns false if the line is not a setting, or if there is no space for it. */
static bool add_setting(struct cs_definition *settings, char *line, size_t indent,
			struct parent *parent)
{
	const char *value = split_setting(line), *key = line;
	char nested_key[2 * KEY_MAX];

	if (!value)
		return false;
	if (*parent->key && indent > parent->indent) {
		snprintf(nested_key, sizeof(nested_key), "%s.%.*s", parent->key, KEY_MAX - 1, key);
		key = nested_key;
	} else {
		stpcpy(parent->key, *value ? "" : key);
		parent->indent = indent;
	}
	if (*value == '\0')
		return true;
	return cs_definition_add(settings, key, value) == 0;
}

static bool is_blank_or_comment(const char *line)
{
	return *line == '\0' || *line == '#' || *line == ';';
}

long profile_parse(struct cs_definition *settings, char *text, const char *kind, const char *name)
{
	struct parent parent = { .key = "" };
	bool found = false, in_section = false;

	if (strncmp(text, BYTE_ORDER_MARK, strlen(BYTE_ORDER_MARK)) == 0)
		text += strlen(BYTE_ORDER_MARK);
	for (long line_number = 1; text; line_number++) {
		char *line = strsep(&text, "\n");
		const size_t indent = strspn(line, " \t");

		text_trim(line);
		if (*line == '[') {
			in_section = is_wanted_section(line + 1, kind, name);
			if (in_section)
				found = true;
			*parent.key = '\0';
		} else if (in_section && !is_blank_or_comment(line)) {
			if (!add_setting(settings, line, indent, &parent))
				return -line_number;
		}
	}
	return found ? 1 : 0;
}
