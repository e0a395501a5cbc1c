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
	struct archive *parent; /* if it is NULL, the bytes are these of `fd`: */
	int fd;
	uint64_t start, size;
	uint64_t *allowance; /* bytes that may still be inflated */

	struct archive *archive;
	bool is_zip, is_gzip;

	uint64_t position;
	size_t unread; /* of `raw`, from looking at its start */
	bool between_streams;
	z_stream gzip;
	unsigned char raw[INPUT_BLOCK], inflated[INPUT_BLOCK];
};

/* On failure, `archive` has the reason, unless it is NULL. Close it either way. */
bool input_open(struct input *input);
/* Reads what follows the archive's last member, which for gzip is the checksum of it all. */
bool input_finish(struct input *input);
void input_close(struct input *input);

/* Whether a position in the archive is one in `fd`, less `start`. */
static inline bool input_is_plain_tar(const struct input *input)
{
	return !input->parent && !input->is_zip && !input->is_gzip;
}

#endif
