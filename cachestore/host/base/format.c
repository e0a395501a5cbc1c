/* Makes and checks the header that the stored files have in common, and the tail of an index. */
#include "cachestore/host/base/format.h"

#include <errno.h>
#include <string.h>

#include "cachestore/host/base/hash.h"

struct cs_disk_header cs_header_make(const char *magic, const uint8_t *uuid)
{
	struct cs_disk_header header = { .version = CS_VERSION };

	memcpy(header.magic, magic, sizeof(header.magic));
	if (uuid)
		memcpy(header.uuid, uuid, sizeof(header.uuid));
	return header;
}

int cs_header_check(const struct cs_disk_header *header, const char *magic, const uint8_t *uuid)
{
	if (memcmp(header->magic, magic, sizeof(header->magic)) != 0)
		return -EBADMSG;
	if (header->version != CS_VERSION && header->version != CS_VERSION_1)
		return -EPROTO;
	if (header->incompat & ~CS_INCOMPAT_KNOWN)
		return -EPROTO;
	if (uuid && memcmp(header->uuid, uuid, sizeof(header->uuid)) != 0)
		return -EBADMSG;
	return 0;
}

uint64_t cs_tail_checksum(const struct cs_disk_tail *tail)
{
	const struct cs_disk_trailer *trailer = &tail->trailer;

	if (trailer->header.version == CS_VERSION_1)
		return cs_hash(trailer, offsetof(struct cs_disk_trailer, checksum), 0);
	return cs_hash(tail, offsetof(struct cs_disk_tail, trailer.checksum), 0);
}
