#include "tools/archive/input.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#define ZIP_MEMBER "PK\3\4"
#define ZIP_END "PK\5\6"
#define GZIP_ONLY (MAX_WBITS + 16)
/* libarchive keeps a sparse member's table of holes in memory, at many times its size. */
#define HEADER_MAX (4 << 20)

static la_ssize_t fail(struct input *input, const char *why)
{
	if (!*input->problem)
		snprintf(input->problem, sizeof(input->problem), "%s", why);
	return ARCHIVE_FATAL;
}

static la_ssize_t charge(struct input *input, size_t length)
{
	if (length > *input->allowance)
		return fail(input, INPUT_TOO_BIG);
	*input->allowance -= length;
	return (la_ssize_t)length;
}

/* Fills `raw`, unless the input ends first. */
static la_ssize_t read_raw(struct input *input)
{
	size_t length = input->unread;

	input->unread = 0;
	if (length > 0)
		return (la_ssize_t)length;
	for (ssize_t n = 1; n > 0 && length < sizeof(input->raw);
	     length += n, input->position += n) {
		const size_t capacity = sizeof(input->raw) - length;

		if (input->parent)
			n = input_read(input->parent, input->raw + length, capacity);
		else
			n = pread(input->fd, input->raw + length,
				  MIN(capacity, input->size - input->position),
				  (off_t)(input->start + input->position));
		if (n < 0)
			return fail(input,
				    input->parent ? input_error(input->parent) : strerror(errno));
	}
	return input->parent ? charge(input, length) : (la_ssize_t)length;
}

static la_ssize_t read_inflated(struct input *input)
{
	z_stream *gzip = &input->gzip;

	gzip->next_out = input->inflated;
	gzip->avail_out = sizeof(input->inflated);
	while (gzip->next_out == input->inflated) {
		const la_ssize_t n = gzip->avail_in ?: read_raw(input);
		int rc;

		if (n < 0)
			return n;
		if (gzip->avail_in == 0)
			gzip->next_in = input->raw;
		gzip->avail_in = n;
		/* As gzip does, take further streams and ignore padding. */
		if (input->between_streams && (n == 0 || *gzip->next_in != 0x1f))
			return 0;
		rc = inflate(gzip, Z_NO_FLUSH);
		if (rc != Z_OK && rc != Z_STREAM_END)
			return fail(input, rc == Z_BUF_ERROR ? "it is cut short"
							     : "its compressed data is damaged");
		input->between_streams = rc == Z_STREAM_END;
		if (input->between_streams)
			inflateReset(gzip);
	}
	return charge(input, gzip->next_out - input->inflated);
}

static bool is_padding(const unsigned char *data, size_t length)
{
	return *data == 0 && memcmp(data, data + 1, length - 1) == 0;
}

static la_ssize_t read_block(struct archive *archive, void *arg, const void **data)
{
	struct input *input = arg;
	const la_ssize_t length = input->is_gzip ? read_inflated(input) : read_raw(input);

	(void)archive;
	*data = input->is_gzip ? input->inflated : input->raw;
	if (input->in_header && length > 0 && !is_padding(*data, length) &&
	    (input->header_bytes += length) > HEADER_MAX)
		return fail(input, "a member's header has more than 4 MiB");
	return length;
}

static la_int64_t seek(struct archive *archive, void *arg, la_int64_t offset, int whence)
{
	struct input *input = arg;
	const uint64_t from = whence == SEEK_END   ? input->size
			      : whence == SEEK_CUR ? input->position - input->unread
						   : 0;

	(void)archive;
	if (from + offset > input->size)
		return fail(input, "it is cut short");
	input->unread = 0;
	input->position = from + offset;
	return (la_int64_t)input->position;
}

static la_int64_t skip(struct archive *archive, void *arg, la_int64_t length)
{
	struct input *input = arg;

	length = (la_int64_t)MIN((uint64_t)length, input->size - input->position + input->unread);
	seek(archive, arg, length, SEEK_CUR);
	return length;
}

static void choose_format(struct input *input)
{
	const bool seekable = !input->parent && !input->is_gzip;

	if (seekable)
		archive_read_set_skip_callback(input->archive, skip);
	if (!input->is_zip) {
		archive_read_support_format_tar(input->archive);
		/* Otherwise a header that has been zeroed would pass for the end. */
		archive_read_set_format_option(input->archive, "tar", "read_concatenated_archives",
					       "1");
	} else if (seekable && memcmp(input->raw, ZIP_END, 4) != 0) {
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
	if (!input->archive || (length = read_raw(input)) < 0)
		return false;
	input->unread = length;
	input->is_zip = length >= 4 && (memcmp(input->raw, ZIP_MEMBER, 4) == 0 ||
					memcmp(input->raw, ZIP_END, 4) == 0);
	input->is_gzip = length >= 2 && memcmp(input->raw, "\x1f\x8b", 2) == 0;
	if (input->is_gzip && inflateInit2(&input->gzip, GZIP_ONLY) != Z_OK)
		return fail(input, "out of memory") == 0;
	choose_format(input);
	archive_read_set_callback_data(input->archive, input);
	archive_read_set_read_callback(input->archive, read_block);
	if (archive_read_open1(input->archive) == ARCHIVE_OK)
		return true;
	fail(input,
	     input->is_zip ? "it is cut short, or damaged" : "it is not a tar, tar.gz or zip file");
	return false;
}

void input_close(struct input *input)
{
	archive_read_free(input->archive);
	if (input->is_gzip)
		inflateEnd(&input->gzip);
}

static int next_in_tar(struct input *input, struct archive_entry **out)
{
	struct archive *archive = input->archive;
	int rc;

	if (archive_file_count(archive) > 0 && archive_read_data_skip(archive) != ARCHIVE_OK)
		return ARCHIVE_FATAL;
	input->in_header = true;
	input->header_bytes = 0;
	rc = archive_read_next_header(archive, out);
	input->in_header = false;
	/* libarchive only warns of a broken pax header, and goes on with a name that is cut. */
	if (rc == ARCHIVE_WARN && strstr(input_error(input), "pax extended attribute"))
		return (int)fail(input, "a member's pax header is damaged");
	/* And it takes a tar that is cut between two members for a whole one. */
	if (rc == ARCHIVE_EOF &&
	    archive_filter_bytes(archive, 0) == archive_read_header_position(archive))
		return (int)fail(input, "it is cut short: it lacks the blocks that end a tar file");
	return rc;
}

int input_next(struct input *input, struct archive_entry **out)
{
	const int rc = input->is_zip ? archive_read_next_header(input->archive, out)
				     : next_in_tar(input, out);

	if (rc == ARCHIVE_EOF)
		return *input->problem ? -1 : 0;
	return rc == ARCHIVE_OK || rc == ARCHIVE_WARN ? 1 : -1;
}

la_ssize_t input_read(struct input *input, void *data, size_t capacity)
{
	/* Before a hole that ends a member, libarchive may give 0 once. */
	return archive_read_data(input->archive, data, capacity)
		       ?: archive_read_data(input->archive, data, capacity);
}

const char *input_error(const struct input *input)
{
	if (!input->archive)
		return "out of memory";
	return *input->problem ? input->problem : archive_error_string(input->archive) ?: "it is damaged";
}
