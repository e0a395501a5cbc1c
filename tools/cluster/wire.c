/* The rules of the protocol that the server and its clients both apply. */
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
	const uint64_t seed = cs_hash(path, want->path_length, want->version + want->offset);

	return cs_hash(data, want->length, seed);
}

/* A small file is never split, and a member's version is that of its shard. */
bool wire_may_split(const struct cs_entry *entry)
{
	return entry->size < CS_LARGE_MIN || entry->shard || source_has_version(entry);
}

/* The token goes into an HTTP header, so it may have only visible ASCII characters. */
static bool is_valid_token(const char *token)
{
	if (strlen(token) > WIRE_TOKEN_MAX)
		return false;
	for (const unsigned char *at = (const unsigned char *)token; *at; at++)
		if (*at <= ' ' || *at > '~')
			return false;
	return true;
}

const char *wire_token(const char **why)
{
	const char *token = text_getenv(WIRE_TOKEN_VARIABLE);

	if (!token) {
		*why = WIRE_TOKEN_VARIABLE
			" is not set (give a server and its clients the same secret, as from 'openssl rand -hex 16')";
		return NULL;
	}
	if (!is_valid_token(token)) {
		*why = WIRE_TOKEN_VARIABLE
			" may have up to 1,024 characters, all ASCII, and no space or line break";
		return NULL;
	}
	return token;
}
