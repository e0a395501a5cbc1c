#include "tools/manifest/text_file.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

static int get_byte(struct text_file *text)
{
	const int byte = gzgetc(text->file);
	int error = Z_OK;

	if (byte < 0)
		gzerror(text->file, &error);
	if (error != Z_OK && !text->problem)
		text->problem = error == Z_ERRNO ? strerror(errno)
						 : "its compressed data is damaged or cut short";
	return byte;
}

static long get_unit(struct text_file *text)
{
	const int first = get_byte(text), second = get_byte(text);

	if (first >= 0 && second < 0)
		text->problem = "it ends in half a UTF-16 character";
	if (second < 0)
		return -1;
	return text->encoding == TEXT_UTF16_BIG ? first << 8 | second : second << 8 | first;
}

static void push(struct text_file *text, long byte)
{
	text->pending[text->pending_count++] = (unsigned char)byte;
}

static void push_utf8(struct text_file *text, long code)
{
	static const unsigned char leads[] = { 0, 0xc0, 0xe0, 0xf0 };
	const int more = (code >= 0x80) + (code >= 0x800) + (code >= 0x10000);

	for (int i = 0; i < more; i++, code >>= 6)
		push(text, 0x80 | (code & 0x3f));
	push(text, leads[more] | code);
}

static void decode(struct text_file *text)
{
	long code = get_unit(text), low = 0xdc00;

	if (code >> 10 == 0xd800 >> 10) {
		low = get_unit(text);
		code = 0x10000 + ((code & 0x3ff) << 10 | (low & 0x3ff));
	}
	if (low >> 10 != 0xdc00 >> 10 || code >> 10 == 0xdc00 >> 10)
		text->problem = "it is not sound UTF-16";
	else if (code >= 0)
		push_utf8(text, code);
}

int text_file_open(struct text_file *text, int fd)
{
	unsigned char start[3];
	int length;

	*text = (struct text_file){ .file = gzdopen(fd, "r"), .line = 1 };
	if (!text->file) {
		close(fd);
		return -ENOMEM;
	}
	length = gzread(text->file, start, sizeof(start));
	if (length >= 2 &&
	    (memcmp(start, "\xff\xfe", 2) == 0 || memcmp(start, "\xfe\xff", 2) == 0)) {
		text->encoding = start[0] == 0xff ? TEXT_UTF16_LITTLE : TEXT_UTF16_BIG;
		if (length == 3)
			gzungetc(start[2], text->file);
	} else if (length < 3 || memcmp(start, TEXT_FILE_BOM, 3) != 0) {
		while (length > 0)
			push(text, start[--length]);
	}
	return 0;
}

void text_file_close(struct text_file *text)
{
	gzclose(text->file);
}

int text_file_peek(struct text_file *text)
{
	int byte;

	if (text->pending_count == 0 && !text->problem) {
		if (text->encoding != TEXT_BYTES)
			decode(text);
		else if ((byte = get_byte(text)) >= 0)
			push(text, byte);
	}
	return text->pending_count ? text->pending[text->pending_count - 1] : -1;
}

int text_file_get(struct text_file *text)
{
	const int byte = text_file_peek(text);

	if (byte < 0)
		return byte;
	text->pending_count--;
	text->line += byte == '\n' || (byte == '\r' && text_file_peek(text) != '\n');
	return byte;
}
