/*
 * Responds to a request for files. Each chunk is read straight to where it belongs in the response
 * if all of them are sent. The gaps of those that are not sent are closed afterwards.
 */
#include "tools/serve/files.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "tools/serve/relay.h"
#include "tools/util/array.h"

/* Moves `*at` past a want and its path. */
static int parse_want(struct files_chunk *out, const char **at, const char *end)
{
	const struct wire_want *want = &out->want;

	if ((size_t)(end - *at) < sizeof(*want))
		return -EINVAL;
	memcpy(&out->want, *at, sizeof(*want));
	out->path = *at + sizeof(*want);
	if (want->path_length >= PATH_MAX || want->length > WIRE_CHUNK_MAX)
		return -E2BIG;
	if (want->length == 0)
		return -EINVAL;
	/* The path's first NUL must be where its length says, and within the request. */
	if (want->path_length >= end - out->path ||
	    strnlen(out->path, want->path_length + 1) != want->path_length)
		return -EINVAL;
	*at = out->path + want->path_length + 1;
	return 0;
}

int files_parse(struct files *files, const char *request, size_t length)
{
	const char *const end = request + length;
	struct wire_head head;
	uint64_t bytes = 0;

	*files = (struct files){ 0 };
	if (length < sizeof(head) || !wire_head_is_known(request))
		return -EINVAL;
	memcpy(&head, request, sizeof(head));
	files->may_relay = head.flags & WIRE_RELAY;

	for (const char *at = request + sizeof(head); at < end;) {
		struct files_chunk chunk = { 0 };
		const int rc = parse_want(&chunk, &at, end);

		if (rc < 0)
			return rc;
		bytes += chunk.want.length;
		if (files->count == WIRE_WANTS_MAX || bytes > WIRE_CHUNKS_MAX)
			return -E2BIG;
		if (!array_append(files->chunks, files->count, chunk))
			return -ENOMEM;
	}
	files->response_length = sizeof(head) + files->count * sizeof(struct wire_chunk) + bytes;
	return 0;
}

static bool has_wanted_range(const struct exported *exported, const struct cs_entry *entry,
			     const struct wire_want *want)
{
	if (!S_ISREG(entry->mode))
		return false;
	if (cs_entry_version(entry, exported->source_identity) != want->version)
		return false;
	return want->offset <= entry->size && want->length <= entry->size - want->offset;
}

static bool read_range(struct exported *exported, struct files_chunk *chunk)
{
	const struct wire_want *want = &chunk->want;

	return export_read(exported, &chunk->entry, chunk->data, want->length, want->offset);
}

/* The stamp must be that of the bytes, and a fill may replace the file during the read. */
static bool read_stamped_range(struct exported *exported, struct files_chunk *chunk)
{
	uint32_t later;

	if (!export_stamp(exported, &chunk->entry, &chunk->stamp) || !read_range(exported, chunk))
		return false;
	return export_stamp(exported, &chunk->entry, &later) && later == chunk->stamp;
}

/* The client's path is used only as a key in the index, so it cannot lead out of the dataset. */
static enum wire_status read_cached(struct exported *exported, struct files_chunk *chunk)
{
	const struct wire_want *want = &chunk->want;
	uint64_t position;
	const int rc = cs_index_locate(&exported->index, chunk->path, &chunk->entry, &position);

	if (rc == -EBADMSG)
		return WIRE_FAILED;
	if (rc != 0 || !has_wanted_range(exported, &chunk->entry, want))
		return WIRE_CHANGED;
	if (wire_may_split(&chunk->entry))
		return read_range(exported, chunk) ? WIRE_SENT : WIRE_UNCACHED;
	return read_stamped_range(exported, chunk) ? WIRE_SENT : WIRE_UNCACHED;
}

/* Writes the chunk's head at `at`, moves its bytes to just after that, and returns their end. */
static char *write_chunk(char *at, const struct files_chunk *chunk)
{
	struct wire_chunk head = { .status = chunk->status };

	if (chunk->status != WIRE_SENT)
		return mempcpy(at, &head, sizeof(head));
	head.stamp = chunk->stamp;
	head.checksum = wire_checksum(&chunk->want, chunk->path, chunk->data);
	at = mempcpy(at, &head, sizeof(head));
	if (at != chunk->data)
		memmove(at, chunk->data, chunk->want.length);
	return at + chunk->want.length;
}

void files_respond(struct files *files, struct exported *exported, char *response)
{
	char *const first = mempcpy(response, &WIRE_HEAD(0), sizeof(struct wire_head));
	char *at = first;

	for (size_t i = 0; i < files->count; i++) {
		struct files_chunk *chunk = &files->chunks[i];

		chunk->data = at + sizeof(struct wire_chunk);
		chunk->status = read_cached(exported, chunk);
		at = chunk->data + chunk->want.length;
	}
	if (files->may_relay)
		files->relayed = relay_fetch(exported, files->chunks, files->count);

	at = first;
	for (size_t i = 0; i < files->count; i++)
		at = write_chunk(at, &files->chunks[i]);
	files->response_length = at - response;
}

void files_release(struct files *files)
{
	free(files->chunks);
}
