/*
 * Finds where each row of a manifest ends, and splits it into fields.
 *
 * This differs from record.h only in its care over quotes. The ignored columns of a table often
 * hold prose, and many programs that write TSV escape nothing. So a quote there may be just part of
 * the text, and must never swallow the rows after it.
 */
#ifndef TOOLS_MANIFEST_ROWS_H
#define TOOLS_MANIFEST_ROWS_H

#include "tools/manifest/layout.h"
#include "tools/manifest/record.h"

struct rows {
	/* The caller opens the file and sets the layout, which may change between rows. */
	struct text_file file;
	struct layout layout;
	struct record record; /* the current row */

	/* The rest is private, and starts as zeros. */
	struct record next_line; /* it was read to see whether the current row goes on */
	bool has_next_line;	 /* that line turned out to start the next row */
	struct record scratch;
	bool spans_lines;    /* the current row has more than one line */
	bool has_rows;	     /* some rows have been split */
	bool has_bare_paths; /* the path of one of them had no suffix and no slash */
	char problem[128];
};

/* Reads the next row's text into `record`. Returns 1, 0 at the end, or -1 with a *problem. */
int rows_read(struct rows *rows, const char **problem);
/* Splits that text into the fields of `record`. Returns NULL, or what is wrong. */
const char *rows_split(struct rows *rows);

#endif
