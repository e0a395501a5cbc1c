/* The layout of a manifest: what separates its fields, and which field is which column. */
#ifndef TOOLS_MANIFEST_LAYOUT_H
#define TOOLS_MANIFEST_LAYOUT_H

#include <limits.h>
#include <stdbool.h>

#include "tools/manifest/record.h"

#define LAYOUT_SEPARATORS "\t,;|" /* in the order in which they are tried */

/* These stand in place of a column's position. */
#define LAYOUT_ABSENT (-1)
#define LAYOUT_REPEATED INT_MAX /* the header has it twice, so the layout cannot be used */

/* The columns that mean something. A table may have others, which are ignored. */
enum column {
	COLUMN_PATH,
	COLUMN_SIZE,
	COLUMN_MTIME,
	COLUMN_ETAG,
	COLUMN_COUNT
};

struct layout {
	char separator;		     /* 0 in a list, where a line is just a path */
	unsigned width;		     /* how many fields a row has */
	int positions[COLUMN_COUNT]; /* the index of each column's field */
};

/* Returns the layout of a list. */
struct layout layout_of_list(void);
/*
 * Returns whether `line` is a header, and if so sets *out. It is one if it has several fields and
 * any of them names a column, or if it is just "path". `scratch` is overwritten.
 */
bool layout_parse_header(struct layout *out, const char *line, struct record *scratch);
/* Returns the column's name in a header. */
const char *layout_column_name(enum column column);

#endif
