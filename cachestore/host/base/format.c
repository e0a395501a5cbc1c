/* Makes and checks the header that the stored files have in common. */
#include "cachestore/host/base/format.h"

#include <errno.h>
#include <string.h>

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
	if (header->version != CS_VERSION || (header->incompat & ~CS_INCOMPAT_KNOWN))
		return -EPROTO;
	if (uuid && memcmp(header->uuid, uuid, sizeof(header->uuid)) != 0)
		return -EBADMSG;
	return 0;
}
