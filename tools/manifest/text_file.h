/*
 * The characters of a text file however it was saved: gzipped or not, in UTF-16 or with a
 * byte-order mark, and with any kind of line end. They come out as UTF-8, or as the bytes that they
 * were.
 */
#ifndef TOOLS_MANIFEST_TEXT_FILE_H
#define TOOLS_MANIFEST_TEXT_FILE_H

#include <stdbool.h>
#include <stdint.h>
#include <zlib.h>

#define TEXT_FILE_BOM "\xef\xbb\xbf" /* the byte-order mark, in UTF-8 */

struct text_file {
	gzFile file;
	enum {
		TEXT_BYTES,
		TEXT_UTF16_LITTLE,
		TEXT_UTF16_BIG
	} encoding;
	unsigned char pending[8]; /* the last comes out first */
	unsigned pending_count;
	uint64_t line;	     /* the number of the one that the next character is in */
	const char *problem; /* why the text ended early, or NULL */
};

/* Takes over `fd`, even on failure. */
int text_file_open(struct text_file *text, int fd);
void text_file_close(struct text_file *text);

/* Both return -1 at the end. */
int text_file_peek(struct text_file *text);
int text_file_get(struct text_file *text);

#endif
