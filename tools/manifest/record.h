/* The records of a list or a table, in the manner of CSV. */
#ifndef TOOLS_MANIFEST_RECORD_H
#define TOOLS_MANIFEST_RECORD_H

#include <stddef.h>

#include "tools/manifest/text.h"

#define RECORD_MAX (64 << 10)
#define RECORD_FIELDS_MAX 256

struct record {
	uint64_t line; /* that it starts in */
	char *fields[RECORD_FIELDS_MAX];
	unsigned count;
	char text[RECORD_MAX];
};

/*
 * Reads the next record into `text`. Within quotes, after a `separator` or at its start, it may go
 * on past a line's end. Returns 1, 0 at the end, or -1 with a `fault`.
 */
int record_read(struct record *record, struct text_file *file, char separator, const char **fault);

/*
 * Cuts `text` into fields, or with a `separator` of 0 into just one. Each loses its quotes, or else
 * the blanks at its ends. Returns NULL, or what is wrong.
 */
const char *record_split(struct record *record, char separator);

bool record_is_blank(const struct record *record);

#endif
