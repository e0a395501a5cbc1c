/* A run of bytes that something else owns, such as a key of the index, and how two are compared. */
#ifndef CACHESTORE_HOST_BASE_BYTES_H
#define CACHESTORE_HOST_BASE_BYTES_H

#include <endian.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>
#include <sys/param.h>

struct cs_bytes {
	const char *data;
	size_t length;
};

/* Reads eight bytes, at any alignment. */
static inline uint64_t cs_bytes_word(const char *data)
{
	uint64_t word;

	memcpy(&word, data, sizeof(word));
	return word;
}

/*
 * Compares two keys as memcmp() would. A key that is a prefix of another sorts before it.
 *
 * Keys are short, and a look-up compares dozens of them, so comparing a word at a time here is
 * faster than calling memcmp(). Read as big-endian numbers, words sort as their bytes do.
 */
static inline int cs_bytes_compare(struct cs_bytes a, struct cs_bytes b)
{
	const size_t word_size = sizeof(uint64_t);
	const size_t common = MIN(a.length, b.length);
	size_t at = 0;

	for (; at + word_size <= common; at += word_size) {
		const uint64_t x = cs_bytes_word(a.data + at);
		const uint64_t y = cs_bytes_word(b.data + at);

		if (x != y)
			return be64toh(x) < be64toh(y) ? -1 : 1;
	}
	/* One more word covers the remainder. It overlaps bytes that are known to be equal. */
	if (at < common && common >= word_size) {
		const uint64_t x = cs_bytes_word(a.data + common - word_size);
		const uint64_t y = cs_bytes_word(b.data + common - word_size);

		if (x != y)
			return be64toh(x) < be64toh(y) ? -1 : 1;
		at = common;
	}
	for (; at < common; at++)
		if (a.data[at] != b.data[at])
			return (unsigned char)a.data[at] - (unsigned char)b.data[at];
	if (a.length == b.length)
		return 0;
	return a.length < b.length ? -1 : 1;
}

#endif
