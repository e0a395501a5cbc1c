/* Reads a dataset's min-free setting, and measures a file system against it. */
#include "cachestore/write/min_free.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <sys/statvfs.h>

int64_t cs_definition_size(const struct cs_definition *definition, const char *key)
{
	const char *text = cs_definition_get(definition, key, NULL);
	uint64_t size;

	if (!text)
		return CS_UNLIMITED;
	size = strtoull(text, NULL, 10);
	return (int64_t)MIN(size, (uint64_t)CS_UNLIMITED);
}

struct cs_min_free cs_min_free_of(const struct cs_definition *definition)
{
	const char *text = cs_definition_get(definition, CS_KEY_MIN_FREE, NULL);

	if (!text)
		return (struct cs_min_free){ .percent = CS_MIN_FREE_PERCENT };
	if (strchr(text, '%'))
		return (struct cs_min_free){ .percent = strtod(text, NULL) };
	return (struct cs_min_free){ .bytes = cs_definition_size(definition, CS_KEY_MIN_FREE) };
}

int cs_min_free_headroom(const char *path, struct cs_min_free min_free, int64_t *out)
{
	struct statvfs fs;
	double size;

	if (statvfs(path, &fs) != 0)
		return -errno;
	/* The size is as df has it, without the blocks that are reserved for root. */
	size = (double)(fs.f_blocks - fs.f_bfree + fs.f_bavail) * (double)fs.f_frsize;
	if (size == 0) {
		/* Some file systems report no size. The sum over all drives must not overflow. */
		*out = CS_UNLIMITED / CS_DRIVES_MAX;
		return 0;
	}
	*out = (int64_t)(fs.f_bavail * fs.f_frsize - min_free.bytes);
	*out -= (int64_t)(size * min_free.percent / 100);
	return 0;
}
