/* Recognises a manifest's header, by splitting the line at each possible separator in turn. */
#include "tools/manifest/layout.h"

#include <string.h>

const char *layout_column_name(enum column column)
{
	static const char *const names[COLUMN_COUNT] = {
		[COLUMN_PATH] = "path",
		[COLUMN_SIZE] = "size",
		[COLUMN_MTIME] = "mtime",
		[COLUMN_ETAG] = "etag",
	};

	return names[column];
}

static struct layout without_columns(char separator, unsigned width)
{
	struct layout layout = { .separator = separator, .width = width };

	for (int column = 0; column < COLUMN_COUNT; column++)
		layout.positions[column] = LAYOUT_ABSENT;
	return layout;
}

struct layout layout_of_list(void)
{
	struct layout layout = without_columns('\0', 1);

	layout.positions[COLUMN_PATH] = 0;
	return layout;
}

/* If `title` names a column, gives that column the position, and returns true. */
static bool add_column(struct layout *layout, const char *title, int position)
{
	for (int column = 0; column < COLUMN_COUNT; column++) {
		if (strcasecmp(title, layout_column_name(column)) != 0)
			continue;
		if (layout->positions[column] == LAYOUT_ABSENT)
			layout->positions[column] = position;
		else
			layout->positions[column] = LAYOUT_REPEATED;
		return true;
	}
	return false;
}

static bool parse_with_separator(struct layout *out, const char *line, char separator,
				 struct record *scratch)
{
	bool names_a_column = false;

	stpcpy(scratch->text, line);
	if (record_split(scratch, separator) != NULL)
		return false;
	/* A list may start with a file that is called "size", so one field must be "path". */
	if (scratch->count == 1) {
		*out = layout_of_list();
		return strcasecmp(scratch->fields[0], layout_column_name(COLUMN_PATH)) == 0;
	}
	*out = without_columns(separator, scratch->count);
	for (unsigned i = 0; i < scratch->count; i++)
		if (add_column(out, scratch->fields[i], (int)i))
			names_a_column = true;
	return names_a_column;
}

bool layout_parse_header(struct layout *out, const char *line, struct record *scratch)
{
	for (const char *separator = LAYOUT_SEPARATORS; *separator; separator++)
		if (parse_with_separator(out, line, *separator, scratch))
			return true;
	return false;
}
