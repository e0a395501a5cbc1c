#include "cachestore/host/runtime/miss_protocol.h"

#include <errno.h>
#include <string.h>
#include <sys/stat.h>

/* Followed by the two records, the holder's path and a member's own, each with a NUL. */
struct head {
	uint64_t offset, filters;
	uint16_t lengths[2];
	uint32_t whole;
};

size_t cs_miss_request_encode(const struct cs_miss_request *question, char out[CS_MISS_REQUEST_MAX])
{
	struct head head = { question->offset, question->holder.filters, .whole = question->whole };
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

int cs_miss_request_decode(struct cs_miss_request *question, const char *data, size_t length)
{
	struct head head;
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
