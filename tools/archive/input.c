/*
 * Feeds libarchive through its callbacks, and makes up for the damage that it would let pass. gzip
 * is inflated here with zlib, since libarchive does not check its CRC.
 *
 * read_raw() fills `raw` from the file or the parent, read_inflated() fills `inflated` from `raw`,
 * and read_block() gives libarchive whichever of the two it should parse.
 */
#include "tools/archive/input.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#define ZIP_END_MAGIC "PK\5\6" /* an empty zip file starts with this */
#define GZIP_MAGIC "\x1f\x8b"
#define GZIP_ONLY (MAX_WBITS + 16) /* as inflateInit2() takes it */
/* libarchive keeps a sparse member's table of holes in memory, at many times its size. */
#define HEADER_MAX (4 << 20)

/* Records the problem, unless there is one already. Returns what a failed callback should. */
static int fail(struct input *input, const char *why)
{
	if (*input->problem == '\0')
		snprintf(input->problem, sizeof(input->problem), "%s", why);
	return ARCHIVE_FATAL;
}

/* Takes `length` bytes from the allowance. Returns `length`, or fails. */
static la_ssize_t charge(struct input *input, size_t length)
{
	if (length > *input->allowance)
		return fail(input, INPUT_TOO_BIG);
	*input->allowance -= length;
	return (la_ssize_t)length;
}

/* Makes one read, from the parent or the file. Returns the length, 0 at the end, or fails. */
static la_ssize_t read_some(struct input *input, void *data, size_t capacity)
{
	la_ssize_t n;

	if (input->parent) {
		n = input_read(input->parent, data, capacity);
		if (n < 0)
			return fail(input, input_error(input->parent));
	} else {
		n = pread(input->fd, data, MIN(capacity, input->size - input->position),
			  (off_t)(input->start + input->position));
		if (n < 0)
			return fail(input, strerror(errno));
	}
	input->position += n;
	return n;
}

/* Fills `raw`, unless the input ends first. Returns the length, or fails. */
static la_ssize_t read_raw(struct input *input)
{
	size_t length = input->peeked;

	if (length > 0) {
		input->peeked = 0;
		return (la_ssize_t)length;
	}
	while (length < sizeof(input->raw)) {
		const la_ssize_t n =
			read_some(input, input->raw + length, sizeof(input->raw) - length);

		if (n < 0)
			return n;
		if (n == 0)
			break;
		length += n;
	}
	if (input->parent)
		return charge(input, length);
	return (la_ssize_t)length;
}

static bool has_another_stream(const z_stream *gzip)
{
	return gzip->avail_in > 0 && gzip->next_in[0] == (unsigned char)GZIP_MAGIC[0];
}

/* Puts at least one byte in `inflated`, unless the input ends. Returns the length, or fails. */
static la_ssize_t read_inflated(struct input *input)
{
	z_stream *gzip = &input->gzip;

	gzip->next_out = input->inflated;
	gzip->avail_out = sizeof(input->inflated);
	while (gzip->next_out == input->inflated) {
		int rc;

		if (gzip->avail_in == 0) {
			const la_ssize_t n = read_raw(input);

			if (n < 0)
				return n;
			gzip->next_in = input->raw;
			gzip->avail_in = n;
		}
		/* As in the gzip program, further streams are read, and padding is ignored. */
		if (input->between_streams && !has_another_stream(gzip))
			return 0;
		rc = inflate(gzip, Z_NO_FLUSH);
		if (rc == Z_BUF_ERROR)
			return fail(input, "it is cut short");
		if (rc != Z_OK && rc != Z_STREAM_END)
			return fail(input, "its compressed data is damaged");
		input->between_streams = rc == Z_STREAM_END;
		if (input->between_streams)
			inflateReset(gzip);
	}
	return charge(input, gzip->next_out - input->inflated);
}

static bool is_all_zeros(const unsigned char *data, size_t length)
{
	return data[0] == 0 && memcmp(data, data + 1, length - 1) == 0;
}

/* libarchive calls this for the next block of the archive. */
static la_ssize_t read_block(struct archive *archive, void *arg, const void **data)
{
	struct input *input = arg;
	la_ssize_t length;

	(void)archive;
	if (input->is_gzip) {
		length = read_inflated(input);
		*data = input->inflated;
	} else {
		length = read_raw(input);
		*data = input->raw;
	}
	/* The zeros that pad a tar file are read in search of a header, but take no memory. */
	if (length > 0 && input->in_header && !is_all_zeros(*data, length)) {
		input->header_bytes += length;
		if (input->header_bytes > HEADER_MAX)
			return fail(input, "a member's header has more than 4 MiB");
	}
	return length;
}

/* Returns the offset of the next byte that libarchive will be given. */
static uint64_t current_offset(const struct input *input)
{
	return input->position - input->peeked;
}

/* libarchive calls this as it would lseek(). */
static la_int64_t seek(struct archive *archive, void *arg, la_int64_t offset, int whence)
{
	struct input *input = arg;
	uint64_t target = offset;

	(void)archive;
	if (whence == SEEK_END)
		target += input->size;
	else if (whence == SEEK_CUR)
		target += current_offset(input);
	/* A target before the start has wrapped around, and so fails here too. */
	if (target > input->size)
		return fail(input, "it is cut short");
	input->peeked = 0;
	input->position = target;
	return (la_int64_t)target;
}

/* libarchive calls this to pass over a member's bytes. Returns how many were skipped. */
static la_int64_t skip(struct archive *archive, void *arg, la_int64_t length)
{
	struct input *input = arg;
	const uint64_t left = input->size - current_offset(input);
	const la_int64_t skipped = (la_int64_t)MIN((uint64_t)length, left);

	seek(archive, arg, skipped, SEEK_CUR);
	return skipped;
}

static bool starts_with(const struct input *input, const char *magic)
{
	return input->peeked >= strlen(magic) && memcmp(input->raw, magic, strlen(magic)) == 0;
}

/* Enables just the one reader of libarchive that the first bytes call for. */
static void choose_format(struct input *input)
{
	const bool is_seekable = !input->parent && !input->is_gzip;

	if (is_seekable)
		archive_read_set_skip_callback(input->archive, skip);
	if (!input->is_zip) {
		archive_read_support_format_tar(input->archive);
		/* Without this option, a header that has been zeroed would pass for the end. */
		archive_read_set_format_option(input->archive, "tar", "read_concatenated_archives",
					       "1");
	} else if (is_seekable && !starts_with(input, ZIP_END_MAGIC)) {
		archive_read_set_seek_callback(input->archive, seek);
		archive_read_support_format_zip_seekable(input->archive);
	} else {
		archive_read_support_format_zip_streamable(input->archive);
	}
}

bool input_open(struct input *input)
{
	la_ssize_t length;

	input->archive = archive_read_new();
	if (!input->archive)
		return false;
	length = read_raw(input);
	if (length < 0)
		return false;
	input->peeked = length;
	input->is_zip =
		starts_with(input, INPUT_ZIP_MEMBER_MAGIC) || starts_with(input, ZIP_END_MAGIC);
	input->is_gzip = starts_with(input, GZIP_MAGIC);
	if (input->is_gzip && inflateInit2(&input->gzip, GZIP_ONLY) != Z_OK) {
		fail(input, "out of memory");
		return false;
	}
	choose_format(input);
	archive_read_set_callback_data(input->archive, input);
	archive_read_set_read_callback(input->archive, read_block);
	if (archive_read_open1(input->archive) == ARCHIVE_OK)
		return true;
	if (input->is_zip)
		fail(input, "it is cut short, or damaged");
	else
		fail(input, "it is not a tar, tar.gz or zip file");
	return false;
}

void input_close(struct input *input)
{
	archive_read_free(input->archive);
	if (input->is_gzip)
		inflateEnd(&input->gzip);
}

/* Returns as archive_read_next_header() does. */
static int next_in_tar(struct input *input, struct archive_entry **out)
{
	struct archive *archive = input->archive;
	int rc;

	/* The previous member's bytes are skipped first, so that they do not count as header. */
	if (archive_file_count(archive) > 0 && archive_read_data_skip(archive) != ARCHIVE_OK)
		return ARCHIVE_FATAL;
	input->in_header = true;
	input->header_bytes = 0;
	rc = archive_read_next_header(archive, out);
	input->in_header = false;
	/* libarchive only warns of a broken pax header, and goes on with a name that is cut. */
	if (rc == ARCHIVE_WARN && strstr(input_error(input), "pax extended attribute"))
		return fail(input, "a member's pax header is damaged");
	/* libarchive also takes a tar file that is cut between two members for a whole one. */
	if (rc == ARCHIVE_EOF &&
	    archive_filter_bytes(archive, 0) == archive_read_header_position(archive))
		return fail(input, "it is cut short: it lacks the blocks that end a tar file");
	return rc;
}

int input_next(struct input *input, struct archive_entry **out)
{
	int rc;

	if (input->is_zip)
		rc = archive_read_next_header(input->archive, out);
	else
		rc = next_in_tar(input, out);
	if (rc == ARCHIVE_OK || rc == ARCHIVE_WARN)
		return 1;
	/* libarchive may take a failed callback for the end of the archive. */
	if (rc == ARCHIVE_EOF && *input->problem == '\0')
		return 0;
	return -1;
}

la_ssize_t input_read(struct input *input, void *data, size_t capacity)
{
	la_ssize_t length = archive_read_data(input->archive, data, capacity);

	/* Before a hole at the end of a sparse member, libarchive may return 0 once. */
	if (length == 0)
		length = archive_read_data(input->archive, data, capacity);
	return length;
}

const char *input_error(const struct input *input)
{
	const char *message;

	if (!input->archive)
		return "out of memory";
	if (*input->problem)
		return input->problem;
	message = archive_error_string(input->archive);
	return message ? message : "it is damaged";
}
