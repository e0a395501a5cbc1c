/*
 * Recovers a zip member's name as the file has it. libarchive does not say where the member's local
 * header was, so this reads the bytes just before libarchive's position, and searches them for it.
 */
#include "tools/archive/zip_names.h"

#include <ctype.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

/* These are offsets in a member's local header. The name is followed by the extra fields. */
#define AT_FLAGS 6
#define AT_METHOD 8
#define AT_NAME_LENGTH 26
#define AT_EXTRA_LENGTH 28
#define AT_NAME 30

#define FLAG_UTF8 0x800
#define METHOD_STORED 0
/* This is enough for a header with the longest name and link target that a dataset can have. */
#define SEARCH_MAX (3 * PATH_MAX)

/* NULL counts as ASCII. */
static bool is_ascii(const char *text)
{
	for (; text && *text; text++)
		if (!isascii(*text))
			return false;
	return true;
}

static size_t read_le16(const char *header, size_t offset)
{
	return (unsigned char)header[offset] | (unsigned char)header[offset + 1] << 8;
}

static size_t header_length(const char *header)
{
	return AT_NAME + read_le16(header, AT_NAME_LENGTH) + read_le16(header, AT_EXTRA_LENGTH);
}

/*
 * Searches backwards from the end of `buffer`, which is where libarchive has read to. That is the
 * end of the header, except for a link, whose target comes after the header and has been read too.
 */
static char *find_header(char *buffer, size_t length, bool is_link)
{
	for (size_t distance = AT_NAME; distance <= length; distance++) {
		char *header = buffer + length - distance;

		if (memcmp(header, INPUT_ZIP_MEMBER_MAGIC, strlen(INPUT_ZIP_MEMBER_MAGIC)) != 0)
			continue;
		if (is_link && header_length(header) < distance)
			return header;
		if (!is_link && header_length(header) == distance)
			return header;
	}
	return NULL;
}

/* As in libarchive, a name without a slash is taken to be from Windows. */
static void convert_backslashes(char *name)
{
	if (strchr(name, '/'))
		return;
	for (; *name; name++)
		if (*name == '\\')
			*name = '/';
}

static bool may_be_changed(struct archive_entry *member)
{
	const char *name = archive_entry_pathname(member);
	const char *target = archive_entry_symlink(member);

	/* An old container may have no UTF-8 locale, and libarchive then drops the name. */
	if (!name && MB_CUR_MAX == 1)
		return true;
	return !is_ascii(name) || !is_ascii(target);
}

void zip_names_restore(const struct input *input, struct archive_entry *member)
{
	const uint64_t end = archive_filter_bytes(input->archive, 0);
	const size_t length = MIN(end, SEARCH_MAX);
	const bool is_link = archive_entry_symlink(member) != NULL;
	char buffer[SEARCH_MAX + 1], *header, *name;

	if (!input->is_zip || input->parent || !may_be_changed(member))
		return;
	if (pread(input->fd, buffer, length, (off_t)(input->start + end - length)) !=
	    (ssize_t)length)
		return;
	/* This ends a link's target, which is the last thing in the buffer. */
	buffer[length] = '\0';
	header = find_header(buffer, length, is_link);
	if (!header || !(read_le16(header, AT_FLAGS) & FLAG_UTF8))
		return;
	if (is_link && read_le16(header, AT_METHOD) == METHOD_STORED)
		archive_entry_copy_symlink(member, header + header_length(header));
	name = header + AT_NAME;
	name[read_le16(header, AT_NAME_LENGTH)] = '\0';
	convert_backslashes(name);
	archive_entry_copy_pathname(member, name);
}
