#include "tools/serve/files.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "tools/serve/relay.h"
#include "tools/util/array.h"

/* Moves `*at` past it. */
static int parse_want(struct files_chunk *out, const char **at, const char *end)
{
	const struct wire_want *want = &out->want;

	if ((size_t)(end - *at) < sizeof(*want))
		return -EINVAL;
	memcpy(&out->want, *at, sizeof(*want));
	out->path = *at + sizeof(*want);
	if (want->path_length >= PATH_MAX || want->length > WIRE_PIECE_MAX)
		return -E2BIG;
	if (want->length == 0 || want->path_length >= end - out->path ||
	    strnlen(out->path, want->path_length + 1) != want->path_length)
		return -EINVAL;
	*at = out->path + want->path_length + 1;
	return 0;
}

int files_parse(struct files *files, const char *request, size_t length)
{
	struct wire_head head;
	uint64_t bytes = 0;

	*files = (struct files){ 0 };
	if (length < sizeof(head) || !wire_head_is_known(request))
		return -EINVAL;
	memcpy(&head, request, sizeof(head));
	files->relays = head.flags & WIRE_RELAY;
	for (const char *at = request + sizeof(head); at < request + length;) {
		struct files_chunk chunk = { 0 };
		const int rc = parse_want(&chunk, &at, request + length);

		if (rc < 0)
			return rc;
		if (files->count == WIRE_WANTS_MAX ||
		    (bytes += chunk.want.length) > WIRE_PIECES_MAX)
			return -E2BIG;
		if (!array_append(files->chunks, files->count, chunk))
			return -ENOMEM;
	}
	files->reply_length = sizeof(head) + files->count * sizeof(struct wire_piece) + bytes;
	return 0;
}

/* The path is only ever a key of the index, and never reaches a file system. */
static enum wire_status read_cached(struct exported *exported, struct files_chunk *chunk)
{
	const struct wire_want *want = &chunk->want;
	const struct cs_entry *entry = &chunk->entry;
	uint64_t position;
	const int rc = cs_index_locate(&exported->index, chunk->path, &chunk->entry, &position);

	if (rc == -EBADMSG)
		return WIRE_FAILED;
	if (rc != 0 || !S_ISREG(entry->mode) ||
	    cs_entry_version(entry, exported->identity) != want->version ||
	    want->offset > entry->size || want->length > entry->size - want->offset)
		return WIRE_CHANGED;
	return export_read(exported, entry, chunk->data, want->length, want->offset)
		       ? WIRE_SENT
		       : WIRE_UNCACHED;
}

/* Closes the gaps of those that are not sent. */
static char *write_chunk(char *at, const struct files_chunk *chunk)
{
	struct wire_piece head = { .status = chunk->status };
	const size_t length = chunk->status == WIRE_SENT ? chunk->want.length : 0;

	if (length > 0)
		head.checksum = wire_checksum(&chunk->want, chunk->path, chunk->data);
	at = mempcpy(at, &head, sizeof(head));
	if (at != chunk->data)
		memmove(at, chunk->data, length);
	return at + length;
}

void files_respond(struct files *files, struct exported *exported, char *reply)
{
	char *const first = mempcpy(reply, &WIRE_HEAD(0), sizeof(struct wire_head)), *at = first;

	for (size_t i = 0; i < files->count; i++) {
		struct files_chunk *chunk = &files->chunks[i];

		chunk->data = at + sizeof(struct wire_piece);
		chunk->status = read_cached(exported, chunk);
		at = chunk->data + chunk->want.length;
	}
	if (files->relays)
		files->relayed = relay_fetch(exported, files->chunks, files->count);
	at = first;
	for (size_t i = 0; i < files->count; i++)
		at = write_chunk(at, &files->chunks[i]);
	files->reply_length = at - reply;
}

void files_release(struct files *files)
{
	free(files->chunks);
}
