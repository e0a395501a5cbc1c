/* Encodes a request for the agent. cachestore/runtime/miss_decode.c decodes it. */
#include "cachestore/host/runtime/miss_protocol.h"

#include <string.h>

size_t cs_miss_request_encode(const struct cs_miss_request *request, char out[CS_MISS_REQUEST_MAX])
{
	struct cs_miss_request_head head = {
		.offset = request->offset,
		.filters = request->source_file.filters,
		.whole = request->whole,
		.is_damaged = request->is_damaged,
	};
	char *at = out + sizeof(head);

	/* Neither entry is a symbolic link, so their records are short, and fit with one path. */
	head.lengths[0] = cs_entry_encode(&request->entry, at);
	at += head.lengths[0];
	head.lengths[1] = cs_entry_encode(&request->source_file.file, at);
	at += head.lengths[1];
	memcpy(out, &head, sizeof(head));
	at = stpcpy(at, request->source_file.path) + 1;

	if (request->entry.shard) {
		const size_t space_left = out + CS_MISS_REQUEST_MAX - at;

		if (strlen(request->path) < space_left)
			at = stpcpy(at, request->path) + 1;
	}
	return at - out;
}
