/* A run of bytes that something else owns, such as a key of the index. */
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

/* The order of keys: as memcmp, with a prefix first. */
static inline int cs_bytes_compare(struct cs_bytes a, struct cs_bytes b)
{
	size_t common = MIN(a.length, b.length), at = 0;

	/* Keys are short, and a look-up compares dozens: this beats a call of memcmp. */
	for (uint64_t x, y; at + sizeof(x) <= common; at += sizeof(x)) {
		memcpy(&x, a.data + at, sizeof(x));
		memcpy(&y, b.data + at, sizeof(y));
		if (x != y)
			return be64toh(x) < be64toh(y) ? -1 : 1;
	}
	/* The last word may overlap what has been found equal. */
	if (at < common && common >= sizeof(uint64_t)) {
		uint64_t x, y;

		memcpy(&x, a.data + common - sizeof(x), sizeof(x));
		memcpy(&y, b.data + common - sizeof(y), sizeof(y));
		if (x != y)
			return be64toh(x) < be64toh(y) ? -1 : 1;
		at = common;
	}
	for (; at < common; at++)
		if (a.data[at] != b.data[at])
			return (unsigned char)a.data[at] - (unsigned char)b.data[at];
	return (a.length > b.length) - (a.length < b.length);
}

#endif
