/*
 * A version that is a hash of the file's bytes, in an entry's `tag` field. It is used for a shard
 * whose server gives neither an ETag nor a time, and for a file whose mount lists a wrong size. No
 * part of such a file can be trusted before all of it has been read.
 */
#ifndef CACHESTORE_HOST_READ_DIGEST_TAG_H
#define CACHESTORE_HOST_READ_DIGEST_TAG_H

#include <string.h>

#include "cachestore/host/read/entry.h"

/* The tag's first byte. It tells a digest from an ETag, which has no control character. */
#define CS_DIGEST_TAG_MARK '\1'
#define CS_DIGEST_TAG_LENGTH (1 + sizeof(uint64_t))

/* Whether the entry's version is a digest. */
static inline bool cs_entry_has_digest(const struct cs_entry *file)
{
	return file->tag_length == CS_DIGEST_TAG_LENGTH && *file->tag == CS_DIGEST_TAG_MARK;
}

/* Makes `digest` the entry's version. The entry points to `tag`, which must outlive it. */
static inline void cs_digest_tag_set(struct cs_entry *file, char tag[CS_DIGEST_TAG_LENGTH],
				     uint64_t digest)
{
	tag[0] = CS_DIGEST_TAG_MARK;
	memcpy(tag + 1, &digest, sizeof(digest));
	file->tag = tag;
	file->tag_length = CS_DIGEST_TAG_LENGTH;
	file->tag_packing = 0;
}

/* Returns the digest of an entry that has one. */
static inline uint64_t cs_digest_tag_value(const struct cs_entry *file)
{
	uint64_t digest;

	memcpy(&digest, file->tag + 1, sizeof(digest));
	return digest;
}

#endif
