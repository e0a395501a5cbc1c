#include "tools/cluster/wire.h"

#include <stddef.h>
#include <string.h>

#include "cachestore/host/base/hash.h"
#include "cachestore/host/read/large.h"
#include "tools/source/common/source.h"
#include "tools/util/text.h"

bool wire_head_is_known(const void *head)
{
	return memcmp(head, &WIRE_HEAD(0), offsetof(struct wire_head, flags)) == 0;
}

uint64_t wire_checksum(const struct wire_want *want, const char *path, const char *data)
{
	return cs_hash(data, want->length,
		       cs_hash(path, want->path_length, want->version + want->offset));
}

bool wire_may_split(const struct cs_entry *entry)
{
	return entry->size < CS_LARGE_MIN || entry->shard || source_marks_version(entry);
}

const char *wire_token(const char **why)
{
	const char *token = text_getenv(WIRE_TOKEN_VARIABLE);

	*why = WIRE_TOKEN_VARIABLE
		" is not set (give a server and its clients the same secret, as from 'openssl rand -hex 16')";
	if (!token)
		return NULL;
	*why = WIRE_TOKEN_VARIABLE
		" may have up to 1,024 characters, all ASCII, and no space or line break";
	for (size_t i = 0; token[i]; i++)
		if (i == WIRE_TOKEN_MAX || (unsigned char)token[i] <= ' ' ||
		    (unsigned char)token[i] > '~')
			return NULL;
	return token;
}
