/*
 * Reads the members of a tar, tar.gz or zip file through libarchive. The archive is either a range
 * of a local file, or the current member of another archive.
 *
 * Errors: after any call fails, input_error() gives the reason.
 */
#ifndef TOOLS_ARCHIVE_INPUT_H
#define TOOLS_ARCHIVE_INPUT_H

#include <archive.h>
#include <stdbool.h>
#include <stdint.h>
#include <zlib.h>

#define INPUT_BLOCK (64 << 10)
#define INPUT_TOO_BIG "it expands to over 500 times its size"
#define INPUT_ZIP_MEMBER_MAGIC "PK\3\4"

struct input {
	/* The caller sets these, and zeroes the rest. */
	struct input *parent; /* the archive whose current member this is, or NULL */
	int fd;		      /* with no parent, the archive is `size` bytes at `start` here */
	uint64_t start, size;
	uint64_t *allowance; /* bytes that may still be inflated, or taken from `parent` */

	/* input_open() sets these. */
	struct archive *archive;
	bool is_zip, is_gzip;

	/* The rest is private. */
	uint64_t position;     /* how far the archive has been read into `raw` */
	size_t peeked;	       /* bytes of `raw` that were read early, to find the format */
	bool between_streams;  /* a gzip stream has just ended */
	bool in_header;	       /* libarchive is reading the header of a tar member */
	uint64_t header_bytes; /* how much it has read for that */
	char problem[128]; /* the first failure here, which libarchive would put in its own words */
	z_stream gzip;
	unsigned char raw[INPUT_BLOCK], inflated[INPUT_BLOCK];
};

/* Finds the format from the first bytes. Call input_close() even if this fails. */
bool input_open(struct input *input);
void input_close(struct input *input);

/* Returns 1 with the next member, 0 at the end of a whole archive, or -1. libarchive owns *out. */
int input_next(struct input *input, struct archive_entry **out);
/* Reads from that member. Returns the length, 0 at its end, or a negative number on failure. */
la_ssize_t input_read(struct input *input, void *data, size_t capacity);
const char *input_error(const struct input *input);

/* Returns whether an offset in the archive, added to `start`, is an offset in `fd`. */
static inline bool input_is_plain_tar(const struct input *input)
{
	return !input->parent && !input->is_zip && !input->is_gzip;
}

#endif
