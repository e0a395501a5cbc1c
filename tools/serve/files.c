#include "tools/serve/files.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "tools/serve/relay.h"
#include "tools/util/array.h"

/* Moves `*at` past it. */
static int parse_want(struct files_piece *out, const char **at, const char *end)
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
		struct files_piece piece = { 0 };
		const int rc = parse_want(&piece, &at, request + length);

		if (rc < 0)
			return rc;
		if (files->count == WIRE_WANTS_MAX ||
		    (bytes += piece.want.length) > WIRE_PIECES_MAX)
			return -E2BIG;
		if (!array_append(files->pieces, files->count, piece))
			return -ENOMEM;
	}
	files->reply_length = sizeof(head) + files->count * sizeof(struct wire_piece) + bytes;
	return 0;
}

/* The path is only ever a key of the index, and never reaches a file system. */
static enum wire_status read_cached(struct exported *offer, struct files_piece *piece)
{
	const struct wire_want *want = &piece->want;
	const struct cs_entry *entry = &piece->entry;
	uint64_t position;
	const int rc = cs_index_locate(&offer->index, piece->path, &piece->entry, &position);

	if (rc == -EBADMSG)
		return WIRE_FAILED;
	if (rc != 0 || !S_ISREG(entry->mode) ||
	    cs_entry_version(entry, offer->identity) != want->version ||
	    want->offset > entry->size || want->length > entry->size - want->offset)
		return WIRE_CHANGED;
	return export_read(offer, entry, piece->data, want->length, want->offset) ? WIRE_SENT
										  : WIRE_UNCACHED;
}

/* Closes the gaps of those that are not sent. */
static char *write_piece(char *at, const struct files_piece *piece)
{
	struct wire_piece head = { .status = piece->status };
	const size_t length = piece->status == WIRE_SENT ? piece->want.length : 0;

	if (length > 0)
		head.checksum = wire_checksum(&piece->want, piece->path, piece->data);
	at = mempcpy(at, &head, sizeof(head));
	if (at != piece->data)
		memmove(at, piece->data, length);
	return at + length;
}

void files_answer(struct files *files, struct exported *offer, char *reply)
{
	char *const first = mempcpy(reply, &WIRE_HEAD(0), sizeof(struct wire_head)), *at = first;

	for (size_t i = 0; i < files->count; i++) {
		struct files_piece *piece = &files->pieces[i];

		piece->data = at + sizeof(struct wire_piece);
		piece->status = read_cached(offer, piece);
		at = piece->data + piece->want.length;
	}
	if (files->relays)
		files->relayed = relay_fetch(offer, files->pieces, files->count);
	at = first;
	for (size_t i = 0; i < files->count; i++)
		at = write_piece(at, &files->pieces[i]);
	files->reply_length = at - reply;
}

void files_release(struct files *files)
{
	free(files->pieces);
}
