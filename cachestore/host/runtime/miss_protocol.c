#include "cachestore/host/runtime/miss_protocol.h"

#include <string.h>

size_t cs_miss_request_encode(const struct cs_miss_request *question, char out[CS_MISS_REQUEST_MAX])
{
	struct cs_miss_request_head head = { question->offset, question->holder.filters,
					     .whole = question->whole };
	char *at = out + sizeof(head);

	/* Neither is a link, so the records are short. */
	at += head.lengths[0] = cs_entry_encode(&question->entry, at);
	at += head.lengths[1] = cs_entry_encode(&question->holder.file, at);
	memcpy(out, &head, sizeof(head));
	at = stpcpy(at, question->holder.path) + 1;
	if (question->entry.shard &&
	    strlen(question->path) < (size_t)(out + CS_MISS_REQUEST_MAX - at))
		at = stpcpy(at, question->path) + 1;
	return at - out;
}
