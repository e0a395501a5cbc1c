#include "tools/agent/chunk.h"

#include <errno.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "cachestore/host/read/large.h"
#include "cachestore/write/large_writer.h"

/* A file that has no room on the disk may take this share of the machine's memory. */
#define MEMORY_DIVISOR 4

static char *copy_tag(struct cs_entry *entry, char *text)
{
	entry->tag = memcpy(text, entry->tag ?: "", entry->tag_length);
	return text + entry->tag_length;
}

struct chunk *chunk_create(const struct cs_miss_request *request, uint64_t offset, uint64_t length)
{
	const struct cs_entry *entry = &request->entry;
	const struct cs_shard *source_file = &request->source_file;
	struct chunk *chunk =
		malloc(sizeof(*chunk) + entry->tag_length + source_file->file.tag_length +
		       strlen(source_file->path) + strlen(request->path) + 2);
	char *path, *name;

	if (!chunk)
		return NULL;
	*chunk = (struct chunk){ .refs = 1,
				 .entry = *entry,
				 .source_file = *source_file,
				 .offset = offset,
				 .length = length,
				 .fd = -1 };
	path = copy_tag(&chunk->source_file.file, copy_tag(&chunk->entry, chunk->text));
	name = stpcpy(path, source_file->path) + 1;
	stpcpy(name, request->path);
	chunk->source_file.path = path;
	chunk_reset(chunk);
	if (*name)
		chunk->transfer.named = (struct named_file){ name, &chunk->entry };
	return chunk;
}

void chunk_reset(struct chunk *chunk)
{
	if (chunk->fd >= 0)
		close(chunk->fd);
	chunk->fd = -1;
	chunk->in_memory = chunk->from_peer_only = false;
	chunk->transfer = (struct transfer){ chunk->source_file.path, chunk->source_file.file,
					     chunk->entry.locator + chunk->offset, chunk->length,
					     chunk->why };
}

struct chunk *chunk_get(struct chunk *chunk)
{
	chunk->refs++;
	return chunk;
}

void chunk_put(struct chunk *chunk)
{
	if (!chunk || --chunk->refs > 0)
		return;
	if (chunk->fd >= 0)
		close(chunk->fd);
	chunk_put(chunk->shard);
	free(chunk);
}

int chunk_fail(struct chunk *chunk, int rc, const char *why)
{
	int none = 0;

	if (rc < 0 && atomic_compare_exchange_strong(&chunk->transfer.error, &none, rc))
		snprintf(chunk->why, sizeof(chunk->why), "%s", why ?: cs_strerror(rc));
	return rc;
}

static bool lacks_descriptors(int rc)
{
	return rc == -EMFILE || rc == -ENFILE;
}

static int open_in_memory(struct chunk *chunk)
{
	const uint64_t memory = (uint64_t)sysconf(_SC_PHYS_PAGES) * getpagesize();
	int fd;

	if (chunk->length > memory / MEMORY_DIVISOR)
		return chunk_fail(
			chunk, -ENOMEM,
			"all of it is needed at once, and neither the disk nor the memory has room for that");
	fd = memfd_create("larder-fetched", MFD_CLOEXEC);
	chunk->in_memory = fd >= 0;
	return fd < 0 ? -errno : fd;
}

int chunk_open(struct chunk *chunk, const struct cs_dataset *dataset)
{
	int fd = chunk->length >= CS_LARGE_MIN ? cs_large_begin_nameless(dataset, chunk->length)
					       : -ENOSPC;

	if (fd < 0 && !lacks_descriptors(fd))
		fd = open_in_memory(chunk);
	if (fd < 0)
		return lacks_descriptors(fd) ? fd : chunk_fail(chunk, fd, NULL);
	chunk->fd = fd;
	return 0;
}

int chunk_write(struct chunk *chunk, const char *data, size_t length, uint64_t at)
{
	return chunk_fail(chunk, cs_large_write(chunk->fd, data, length, at), NULL);
}
