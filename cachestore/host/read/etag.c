/* Converts an ETag between text and binary. Only a text that comes back exactly is packed. */
#include "cachestore/host/read/etag.h"

#define DIGITS (2 * (size_t)CS_ETAG_PACKED_LENGTH)
#define PARTS_MAX 10000 /* S3's limit */
#define NOT_A_DIGIT 16

static unsigned hex_value(unsigned char digit)
{
	if (digit >= '0' && digit <= '9')
		return digit - '0';
	if (digit >= 'a' && digit <= 'f')
		return digit - 'a' + 10;
	return NOT_A_DIGIT;
}

/* Returns the `tag_packing` of a tag whose digits are followed by `rest`, or 0 if it has none. */
static uint32_t packing_of(struct cs_bytes rest)
{
	uint32_t parts = 0;

	if (rest.length == 0)
		return 1;
	if (rest.length == 1 || rest.data[0] != '-' || rest.data[1] == '0')
		return 0;
	for (size_t i = 1; i < rest.length; i++) {
		const unsigned digit = hex_value(rest.data[i]);

		parts = 10 * parts + digit;
		if (digit > 9 || parts > PARTS_MAX)
			return 0;
	}
	return 1 + parts;
}

void cs_etag_pack(struct cs_entry *entry, char packed[CS_ETAG_PACKED_LENGTH])
{
	struct cs_bytes rest;

	if (entry->tag_length < DIGITS)
		return;
	for (size_t i = 0; i < CS_ETAG_PACKED_LENGTH; i++) {
		const unsigned high = hex_value(entry->tag[2 * i]);
		const unsigned low = hex_value(entry->tag[2 * i + 1]);

		if (high == NOT_A_DIGIT || low == NOT_A_DIGIT)
			return;
		packed[i] = (char)(high << 4 | low);
	}
	rest = (struct cs_bytes){ .data = entry->tag + DIGITS,
				  .length = entry->tag_length - DIGITS };
	entry->tag_packing = packing_of(rest);
	if (entry->tag_packing == 0)
		return;
	entry->tag = packed;
	entry->tag_length = CS_ETAG_PACKED_LENGTH;
}

static char *put_decimal(char *at, uint32_t number)
{
	if (number >= 10)
		at = put_decimal(at, number / 10);
	*at = (char)('0' + number % 10);
	return at + 1;
}

struct cs_bytes cs_entry_tag(const struct cs_entry *entry, char buffer[CS_ETAG_TEXT_MAX])
{
	static const char digits[] = "0123456789abcdef";
	char *end = buffer;

	if (entry->tag_packing == 0 || entry->tag_length != CS_ETAG_PACKED_LENGTH)
		return (struct cs_bytes){ .data = entry->tag, .length = entry->tag_length };
	for (size_t i = 0; i < CS_ETAG_PACKED_LENGTH; i++) {
		const unsigned char byte = entry->tag[i];

		*end++ = digits[byte >> 4];
		*end++ = digits[byte & 0xf];
	}
	if (entry->tag_packing > 1) {
		*end++ = '-';
		end = put_decimal(end, entry->tag_packing - 1);
	}
	return (struct cs_bytes){ .data = buffer, .length = end - buffer };
}
