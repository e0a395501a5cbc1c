#include "tools/archive/zip_names.h"

#include <ctype.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

/* Offsets in a member's local header. */
#define AT_FLAGS 6
#define AT_METHOD 8
#define AT_NAME_LENGTH 26
#define AT_EXTRA_LENGTH 28
#define AT_NAME 30

#define FLAG_UTF8 0x800
#define METHOD_STORED 0
/* Enough for a header with the longest name and link target that a dataset can have. */
#define WINDOW (3 * PATH_MAX)

static bool is_ascii(const char *text)
{
	while (text && *text && isascii(*text))
		text++;
	return !text || !*text;
}

static size_t field(const char *header, size_t at)
{
	return (unsigned char)header[at] | (unsigned char)header[at + 1] << 8;
}

static size_t header_length(const char *header)
{
	return AT_NAME + field(header, AT_NAME_LENGTH) + field(header, AT_EXTRA_LENGTH);
}

/* libarchive has read up to the member's bytes, or if it is a link, past them. */
static char *find_header(char *window, size_t length, bool is_link)
{
	for (size_t back = AT_NAME; back <= length; back++) {
		char *header = window + length - back;

		if (memcmp(header, "PK\3\4", 4) == 0 &&
		    (is_link ? header_length(header) < back : header_length(header) == back))
			return header;
	}
	return NULL;
}

/* As libarchive does, it takes a name without a slash for one from Windows. */
static char *with_slashes(char *name)
{
	if (!strchr(name, '/'))
		for (char *at = name; (at = strchr(at, '\\'));)
			*at = '/';
	return name;
}

void zip_names_restore(const struct input *input, struct archive_entry *member)
{
	const uint64_t end = archive_filter_bytes(input->archive, 0);
	const char *name = archive_entry_pathname(member), *target = archive_entry_symlink(member);
	/* An old container may have no UTF-8 locale, and libarchive then drops the name. */
	const bool is_lost = !name && MB_CUR_MAX == 1;
	const size_t length = MIN(end, WINDOW);
	char window[WINDOW + 1], *header;

	if (!input->is_zip || input->parent || (!is_lost && is_ascii(name) && is_ascii(target)))
		return;
	if (pread(input->fd, window, length, (off_t)(input->start + end - length)) !=
	    (ssize_t)length)
		return;
	window[length] = '\0';
	header = find_header(window, length, target);
	if (!header || !(field(header, AT_FLAGS) & FLAG_UTF8))
		return;
	if (target && field(header, AT_METHOD) == METHOD_STORED)
		archive_entry_copy_symlink(member, header + header_length(header));
	header[AT_NAME + field(header, AT_NAME_LENGTH)] = '\0';
	archive_entry_copy_pathname(member, with_slashes(header + AT_NAME));
}
