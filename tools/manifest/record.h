/* The records of a list or a table, in the manner of CSV. */
#ifndef TOOLS_MANIFEST_RECORD_H
#define TOOLS_MANIFEST_RECORD_H

#include <stdbool.h>
#include <stddef.h>

#include "tools/manifest/text_file.h"

#define RECORD_MAX (64 << 10)
#define RECORD_FIELDS_MAX 256

struct record {
	uint64_t line; /* that it starts in */
	char *fields[RECORD_FIELDS_MAX];
	unsigned count;
	size_t length;	    /* of the text, as it was read */
	const char *ending; /* of its last line */
	bool is_open;	    /* that line ends within quotes */
	char text[RECORD_MAX];
};

/*
 * Reads the next record into `text`. Within quotes, after a `separator` or at its start, it may go
 * on past a line's end. Returns 1, 0 at the end, or -1 with a `fault`.
 */
int record_read(struct record *record, struct text_file *file, char separator,
		const char **problem);

/* The same, but it takes just one line. */
int record_read_line(struct record *record, struct text_file *file, char separator,
		     const char **problem);
/* Adds a line to a record that is open. Returns NULL, or what is wrong. */
const char *record_join(struct record *record, const struct record *line, char separator);
/* Copies one that has not been split. */
void record_copy(struct record *to, const struct record *from);

/*
 * Cuts `text` into fields, or with a `separator` of 0 into just one. Each loses its quotes, or else
 * the blanks at its ends. Returns NULL, or what is wrong.
 */
const char *record_split(struct record *record, char separator);

/* What a quote at the start of a field means. */
enum record_quoting {
	RECORD_QUOTES_ENCLOSE,	/* the field ends at the closing quote */
	RECORD_QUOTES_MAY_LEAD, /* it may go on after that, and the rest is dropped */
	RECORD_QUOTES_ARE_TEXT,
};

/* The same, with a rule for each of the first `count` fields. */
const char *record_split_with(struct record *record, char separator,
			      const enum record_quoting *quoting, unsigned count);

bool record_is_blank(const struct record *record);

#endif
