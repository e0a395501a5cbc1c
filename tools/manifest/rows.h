/*
 * The rows of a manifest. Its ignored columns often hold prose, and many writers of TSV escape
 * nothing. So a quote there may be just a quote, and must never swallow the rows after it.
 */
#ifndef TOOLS_MANIFEST_ROWS_H
#define TOOLS_MANIFEST_ROWS_H

#include "tools/manifest/record.h"

enum column {
	COLUMN_PATH,
	COLUMN_SIZE,
	COLUMN_MTIME,
	COLUMN_ETAG,
	COLUMN_COUNT
};

struct layout {
	char separator; /* 0 in a list */
	unsigned width;
	int positions[COLUMN_COUNT]; /* -1 if there is no such column */
};

struct rows {
	struct text_file file;
	struct layout layout;
	struct record record;

	/* The rest is private, and starts as zeros. */
	struct record ahead, trial;
	bool has_ahead;
	bool spans_lines;    /* the record does */
	bool has_rows;	     /* some have been split */
	bool has_bare_paths; /* one of them had no suffix and no slash */
	char problem[128];
};

/* Reads the next row's text into `record`. Returns 1, 0 at the end, or -1 with a `fault`. */
int rows_read(struct rows *rows, const char **problem);
/* Cuts that into fields. Returns NULL, or what is wrong. */
const char *rows_split(struct rows *rows);

#endif
