/*
 * Feeds libarchive a tar, tar.gz or zip file: part of a local file, or a member of another archive.
 * gzip goes through zlib here, since libarchive does not check its CRC.
 */
#ifndef TOOLS_ARCHIVE_INPUT_H
#define TOOLS_ARCHIVE_INPUT_H

#include <archive.h>
#include <stdbool.h>
#include <stdint.h>
#include <zlib.h>

#define INPUT_BLOCK (64 << 10)
#define INPUT_TOO_BIG "it expands to over 500 times its size"

/* Set the first part, and zero the rest. */
struct input {
	struct input *parent; /* if it is NULL, the bytes are these of `fd`: */
	int fd;
	uint64_t start, size;
	uint64_t *allowance; /* bytes that may still be inflated, or taken from `parent` */

	struct archive *archive;
	bool is_zip, is_gzip;

	uint64_t position;
	size_t unread; /* of `raw`, from looking at its start */
	bool between_streams;
	bool in_header;
	uint64_t header_bytes;
	char problem[128]; /* libarchive would replace it with words of its own */
	z_stream gzip;
	unsigned char raw[INPUT_BLOCK], inflated[INPUT_BLOCK];
};

/* Close it either way. */
bool input_open(struct input *input);
void input_close(struct input *input);

/* Returns 1 with the next member, 0 at the end of a whole archive, or -1. */
int input_next(struct input *input, struct archive_entry **out);
/* Reads from that member. Returns the length, 0 at its end, or less on failure. */
la_ssize_t input_read(struct input *input, void *data, size_t capacity);
/* Why the last call failed. */
const char *input_error(const struct input *input);

/* Whether a position in the archive is one in `fd`, less `start`. */
static inline bool input_is_plain_tar(const struct input *input)
{
	return !input->parent && !input->is_zip && !input->is_gzip;
}

#endif
