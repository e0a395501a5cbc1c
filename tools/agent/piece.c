#include "tools/agent/piece.h"

#include <errno.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "cachestore/large.h"

/* A file that has no room on the disk may take this share of the machine's memory. */
#define MEMORY_DIVISOR 4

static char *copy_tag(struct cs_entry *entry, char *text)
{
	entry->tag = memcpy(text, entry->tag ?: "", entry->tag_length);
	return text + entry->tag_length;
}

struct piece *piece_create(const struct cs_entry *entry, const struct cs_shard *holder,
			   uint64_t offset, uint64_t length)
{
	struct piece *piece = malloc(sizeof(*piece) + entry->tag_length + holder->file.tag_length +
				     strlen(holder->path) + 1);
	char *path;

	if (!piece)
		return NULL;
	*piece = (struct piece){ .refs = 1,
				 .entry = *entry,
				 .holder = *holder,
				 .offset = offset,
				 .length = length,
				 .fd = -1 };
	path = copy_tag(&piece->holder.file, copy_tag(&piece->entry, piece->text));
	stpcpy(path, holder->path);
	piece->holder.path = path;
	piece->order = (struct order){ path, piece->holder.file, entry->place + offset, length,
				       piece->why };
	return piece;
}

struct piece *piece_share(struct piece *piece)
{
	piece->refs++;
	return piece;
}

void piece_put(struct piece *piece)
{
	if (!piece || --piece->refs > 0)
		return;
	if (piece->fd >= 0)
		close(piece->fd);
	piece_put(piece->shard);
	free(piece);
}

int piece_fail(struct piece *piece, int rc, const char *why)
{
	int none = 0;

	if (rc < 0 && atomic_compare_exchange_strong(&piece->order.error, &none, rc))
		snprintf(piece->why, sizeof(piece->why), "%s", why ?: cs_strerror(rc));
	return rc;
}

int piece_open(struct piece *piece, const struct cs_dataset *dataset)
{
	const uint64_t memory = (uint64_t)sysconf(_SC_PHYS_PAGES) * getpagesize();

	if (piece->length >= CS_LARGE_MIN &&
	    (piece->fd = cs_large_begin_nameless(dataset, piece->length)) >= 0)
		return 0;
	if (piece->length > memory / MEMORY_DIVISOR)
		return piece_fail(
			piece, -ENOMEM,
			"all of it is needed at once, and neither the disk nor the memory has room for that");
	piece->in_memory = true;
	piece->fd = memfd_create("larder-fetched", MFD_CLOEXEC);
	return piece->fd < 0 ? piece_fail(piece, -errno, NULL) : 0;
}

int piece_write(struct piece *piece, const char *data, size_t length, uint64_t at)
{
	return piece_fail(piece, cs_large_write(piece->fd, data, length, at), NULL);
}
