/*
 * A version tag that is a hash of a file's bytes, for a shard whose server gives neither an ETag
 * nor a time, and a file whose mount lists a wrong size. No part of such a file can be trusted
 * before all of it has been read.
 */
#ifndef CACHESTORE_HOST_READ_DIGEST_TAG_H
#define CACHESTORE_HOST_READ_DIGEST_TAG_H

#include <string.h>

#include "cachestore/host/read/entry.h"

/* An ETag has no control character. */
#define CS_DIGEST_TAG_MARK '\1'
#define CS_DIGEST_TAG_LENGTH (1 + sizeof(uint64_t))

static inline bool cs_digest_tag_is_on(const struct cs_entry *file)
{
	return file->tag_length == CS_DIGEST_TAG_LENGTH && *file->tag == CS_DIGEST_TAG_MARK;
}

/* `file` will point to `tag`. */
static inline void cs_digest_tag_set(struct cs_entry *file, char tag[CS_DIGEST_TAG_LENGTH],
				     uint64_t digest)
{
	tag[0] = CS_DIGEST_TAG_MARK;
	memcpy(tag + 1, &digest, sizeof(digest));
	file->tag = tag;
	file->tag_length = CS_DIGEST_TAG_LENGTH;
}

static inline uint64_t cs_digest_tag_value(const struct cs_entry *file)
{
	uint64_t digest;

	memcpy(&digest, file->tag + 1, sizeof(digest));
	return digest;
}

#endif
