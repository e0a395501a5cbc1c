#include "cachestore/host/runtime/miss_protocol.h"

#include <string.h>

size_t cs_miss_request_encode(const struct cs_miss_request *request, char out[CS_MISS_REQUEST_MAX])
{
	struct cs_miss_request_head head = { request->offset, request->source_file.filters,
					     .whole = request->whole };
	char *at = out + sizeof(head);

	/* Neither is a link, so the records are short. */
	at += head.lengths[0] = cs_entry_encode(&request->entry, at);
	at += head.lengths[1] = cs_entry_encode(&request->source_file.file, at);
	memcpy(out, &head, sizeof(head));
	at = stpcpy(at, request->source_file.path) + 1;
	if (request->entry.shard &&
	    strlen(request->path) < (size_t)(out + CS_MISS_REQUEST_MAX - at))
		at = stpcpy(at, request->path) + 1;
	return at - out;
}
