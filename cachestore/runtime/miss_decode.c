/* Checks and decodes a request that the agent has received from a shim. */
#include "cachestore/runtime/miss_decode.h"

#include <errno.h>
#include <string.h>

int cs_miss_request_decode(struct cs_miss_request *question, const char *data, size_t length)
{
	struct cs_miss_request_head head;
	const char *at = data + sizeof(head);

	if (length <= sizeof(head) || data[length - 1] != '\0')
		return -EBADMSG;
	memcpy(&head, data, sizeof(head));
	if (sizeof(head) + head.lengths[0] + head.lengths[1] >= length ||
	    cs_entry_decode(&question->entry, at, head.lengths[0]) < 0 ||
	    cs_entry_decode(&question->holder.file, at + head.lengths[0], head.lengths[1]) < 0 ||
	    !S_ISREG(question->entry.mode) || head.offset >= question->entry.size)
		return -EBADMSG;
	question->holder.id = question->entry.shard;
	question->holder.path = at + head.lengths[0] + head.lengths[1];
	at = strchr(question->holder.path, '\0');
	question->path =
		question->entry.shard ? at + (at + 1 < data + length) : question->holder.path;
	question->holder.filters = head.filters;
	question->offset = head.offset;
	question->whole = head.whole;
	return 0;
}
