#include "tools/agent/chunk.h"

#include <errno.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "cachestore/host/read/large.h"

/* A file that has no room on the disk may take this share of the machine's memory. */
#define MEMORY_DIVISOR 4

static char *copy_tag(struct cs_entry *entry, char *text)
{
	entry->tag = memcpy(text, entry->tag ?: "", entry->tag_length);
	return text + entry->tag_length;
}

struct piece *piece_create(const struct cs_question *question, uint64_t offset, uint64_t length)
{
	const struct cs_entry *entry = &question->entry;
	const struct cs_shard *holder = &question->holder;
	struct piece *piece = malloc(sizeof(*piece) + entry->tag_length + holder->file.tag_length +
				     strlen(holder->path) + strlen(question->path) + 2);
	char *path, *name;

	if (!piece)
		return NULL;
	*piece = (struct piece){ .refs = 1,
				 .entry = *entry,
				 .holder = *holder,
				 .offset = offset,
				 .length = length,
				 .fd = -1 };
	path = copy_tag(&piece->holder.file, copy_tag(&piece->entry, piece->text));
	name = stpcpy(path, holder->path) + 1;
	stpcpy(name, question->path);
	piece->holder.path = path;
	piece_reset(piece);
	if (*name)
		piece->order.named = (struct named_file){ name, &piece->entry };
	return piece;
}

void piece_reset(struct piece *piece)
{
	if (piece->fd >= 0)
		close(piece->fd);
	piece->fd = -1;
	piece->in_memory = piece->from_peer_only = false;
	piece->order =
		(struct order){ piece->holder.path, piece->holder.file,
				piece->entry.place + piece->offset, piece->length, piece->why };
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

static bool lacks_descriptors(int rc)
{
	return rc == -EMFILE || rc == -ENFILE;
}

static int open_in_memory(struct piece *piece)
{
	const uint64_t memory = (uint64_t)sysconf(_SC_PHYS_PAGES) * getpagesize();
	int fd;

	if (piece->length > memory / MEMORY_DIVISOR)
		return piece_fail(
			piece, -ENOMEM,
			"all of it is needed at once, and neither the disk nor the memory has room for that");
	fd = memfd_create("larder-fetched", MFD_CLOEXEC);
	piece->in_memory = fd >= 0;
	return fd < 0 ? -errno : fd;
}

int piece_open(struct piece *piece, const struct cs_dataset *dataset)
{
	int fd = piece->length >= CS_LARGE_MIN ? cs_large_begin_nameless(dataset, piece->length)
					       : -ENOSPC;

	if (fd < 0 && !lacks_descriptors(fd))
		fd = open_in_memory(piece);
	if (fd < 0)
		return lacks_descriptors(fd) ? fd : piece_fail(piece, fd, NULL);
	piece->fd = fd;
	return 0;
}

int piece_write(struct piece *piece, const char *data, size_t length, uint64_t at)
{
	return piece_fail(piece, cs_large_write(piece->fd, data, length, at), NULL);
}
