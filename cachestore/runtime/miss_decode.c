/*
 * Checks and decodes a request that the agent has received from a shim. A request has these parts:
 *
 *   1. a struct cs_miss_request_head, with the lengths of the next two parts;
 *   2. the record of the file that is wanted;
 *   3. the record of the source file that has its bytes, which for a member is its shard;
 *   4. the path of that source file, ended by a NUL;
 *   5. for a member, its own path, ended by a NUL, unless that did not fit.
 */
#include "cachestore/runtime/miss_decode.h"

#include <errno.h>
#include <string.h>

/* Returns the path that follows `shard_path` in a request that stops at `end`, or "" if none. */
static const char *member_path(const char *shard_path, const char *end)
{
	const char *next = shard_path + strlen(shard_path) + 1;

	return next < end ? next : "";
}

int cs_miss_request_decode(struct cs_miss_request *request, const char *data, size_t length)
{
	const char *record, *source_record, *source_path;
	struct cs_miss_request_head head;

	/* The final NUL keeps every read of a path inside the message. */
	if (length <= sizeof(head) || data[length - 1] != '\0')
		return -EBADMSG;
	memcpy(&head, data, sizeof(head));
	if (sizeof(head) + head.lengths[0] + head.lengths[1] >= length)
		return -EBADMSG;
	record = data + sizeof(head);
	source_record = record + head.lengths[0];
	source_path = source_record + head.lengths[1];

	if (cs_entry_decode(&request->entry, record, head.lengths[0]) < 0)
		return -EBADMSG;
	if (cs_entry_decode(&request->source_file.file, source_record, head.lengths[1]) < 0)
		return -EBADMSG;
	if (!S_ISREG(request->entry.mode) || head.offset >= request->entry.size)
		return -EBADMSG;

	request->source_file.id = request->entry.shard;
	request->source_file.path = source_path;
	request->source_file.filters = head.filters;
	request->path =
		request->entry.shard ? member_path(source_path, data + length) : source_path;
	request->offset = head.offset;
	request->whole = head.whole;
	request->is_damaged = head.is_damaged;
	return 0;
}
