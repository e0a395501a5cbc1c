/*
 * S3's ETags in binary. Such a tag is 32 hexadecimal digits in lower case, and for an object that
 * was uploaded in parts, a dash and their number. An index stores the digits as 16 bytes, and an
 * entry from there points to those, since it has no buffer of its own. So whoever needs a tag as
 * the source gave it calls cs_entry_tag().
 */
#ifndef CACHESTORE_HOST_READ_ETAG_H
#define CACHESTORE_HOST_READ_ETAG_H

#include "cachestore/host/base/bytes.h"
#include "cachestore/host/read/entry.h"

#define CS_ETAG_PACKED_LENGTH 16
#define CS_ETAG_TEXT_MAX (2 * CS_ETAG_PACKED_LENGTH + sizeof("-4294967295"))

/* Returns the entry's version tag as the source gave it. The result may point into `buffer`. */
struct cs_bytes cs_entry_tag(const struct cs_entry *entry, char buffer[CS_ETAG_TEXT_MAX]);

/* If the entry's tag is such an ETag, packs it into `packed` and points the entry there. */
void cs_etag_pack(struct cs_entry *entry, char packed[CS_ETAG_PACKED_LENGTH]);

#endif
