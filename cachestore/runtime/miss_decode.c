/* Checks and decodes a request that the agent has received from a shim. */
#include "cachestore/runtime/miss_decode.h"

#include <errno.h>
#include <string.h>

int cs_miss_request_decode(struct cs_miss_request *request, const char *data, size_t length)
{
	struct cs_miss_request_head head;
	const char *at = data + sizeof(head);

	if (length <= sizeof(head) || data[length - 1] != '\0')
		return -EBADMSG;
	memcpy(&head, data, sizeof(head));
	if (sizeof(head) + head.lengths[0] + head.lengths[1] >= length ||
	    cs_entry_decode(&request->entry, at, head.lengths[0]) < 0 ||
	    cs_entry_decode(&request->source_file.file, at + head.lengths[0], head.lengths[1]) <
		    0 ||
	    !S_ISREG(request->entry.mode) || head.offset >= request->entry.size)
		return -EBADMSG;
	request->source_file.id = request->entry.shard;
	request->source_file.path = at + head.lengths[0] + head.lengths[1];
	at = strchr(request->source_file.path, '\0');
	request->path =
		request->entry.shard ? at + (at + 1 < data + length) : request->source_file.path;
	request->source_file.filters = head.filters;
	request->offset = head.offset;
	request->whole = head.whole;
	return 0;
}
