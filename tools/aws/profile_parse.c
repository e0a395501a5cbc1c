/* Parses one section of an AWS configuration file. */
#include <ctype.h>
#include <string.h>

#include "tools/aws/profile.h"
#include "tools/util/text.h"

#define KEY_MAX 128
#define BYTE_ORDER_MARK "\xef\xbb\xbf"

static bool names_section(char *header, const char *kind, const char *name)
{
	const size_t length = strlen(kind);

	header[strcspn(header, "]")] = '\0';
	text_trim(header);
	if (length > 0 &&
	    (strncmp(header, kind, length) != 0 || !isblank((unsigned char)header[length])))
		return false;
	header = text_trim(header + length);
	if (*header == '"' && strlen(header) > 1 && strchr(header, '\0')[-1] == '"')
		*(strchr(++header, '\0') - 1) = '\0';
	return strcmp(header, name) == 0;
}

/* A key without a value, such as "s3 =", under which deeper lines are nested. */
struct parent {
	char key[KEY_MAX]; /* empty if there is none */
	size_t depth;
};

static bool add_setting(struct cs_definition *settings, char *line, size_t depth,
			struct parent *parent)
{
	char *value = strpbrk(line, "=:"), key[2 * KEY_MAX];

	if (!value)
		return false;
	*value++ = '\0';
	if (*text_trim(line) == '\0' || strlen(line) >= KEY_MAX)
		return false;
	for (char *letter = line; *letter; letter++)
		*letter = (char)tolower((unsigned char)*letter);
	text_trim(value);
	if (*parent->key && depth > parent->depth) {
		stpcpy(stpcpy(stpcpy(key, parent->key), "."), line);
		return *value == '\0' || cs_definition_add(settings, key, value) == 0;
	}
	stpcpy(parent->key, *value ? "" : line);
	parent->depth = depth;
	return *value == '\0' || cs_definition_add(settings, line, value) == 0;
}

long profile_parse(struct cs_definition *settings, char *text, const char *kind, const char *name)
{
	bool found = false, inside = false;
	struct parent parent = { "" };

	if (strncmp(text, BYTE_ORDER_MARK, strlen(BYTE_ORDER_MARK)) == 0)
		text += strlen(BYTE_ORDER_MARK);
	for (long number = 1; text; number++) {
		char *line = strsep(&text, "\n");
		const size_t depth = strspn(line, " \t");

		if (*text_trim(line) == '[') {
			inside = names_section(line + 1, kind, name);
			found |= inside;
			*parent.key = '\0';
		} else if (inside && !strchr("#;", *line) &&
			   !add_setting(settings, line, depth, &parent)) {
			return -number;
		}
	}
	return found;
}
