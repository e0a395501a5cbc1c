/* A compressed member has no offset, so the only way to its bytes is through those before it. */
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <unistd.h>

#include "tools/agent/fetcher.h"
#include "tools/archive/extract.h"

/* Ends a walk that has found its member. */
#define FOUND (-EALREADY)

struct search {
	struct extract extract;
	struct chunk *chunk;
	char block[CHUNK_BLOCK_SIZE];
};

static int offer(struct extract *extract, uint64_t place)
{
	struct search *search = (struct search *)extract;
	struct chunk *chunk = search->chunk;
	int rc = 0;

	if (place != chunk->entry.locator)
		return 0;
	for (uint64_t at = 0; rc == 0 && at < chunk->length; at += CHUNK_BLOCK_SIZE) {
		const size_t length = MIN(chunk->length - at, CHUNK_BLOCK_SIZE);

		rc = extract_read(extract, search->block, length, at + length == chunk->length)
			     ?: chunk_write(chunk, search->block, length, at);
	}
	return rc ?: FOUND;
}

static int walk(const struct fetcher *fetcher, struct chunk *chunk, int fd)
{
	struct search *search = malloc(sizeof(*search));
	int rc;

	if (!search)
		return -ENOMEM;
	search->extract = (struct extract){ &fetcher->dataset->definition, &chunk->source_file, fd,
					    fetcher->archive, .offer = offer };
	search->chunk = chunk;
	rc = extract_has_same_rules(&search->extract) ? extract_walk(&search->extract) : 0;
	if (rc == 0)
		chunk_fail(chunk, SOURCE_CHANGED, "its archive is not as it was listed");
	else if (rc != FOUND && *search->extract.why)
		chunk_fail(chunk, -EIO, search->extract.why);
	free(search);
	return rc == FOUND ? 0 : rc;
}

static bool is_as_listed(int fd, const struct chunk *chunk)
{
	struct stat st;

	return fstat(fd, &st) == 0 && cs_entry_matches(&chunk->source_file.file, &st);
}

static int walk_in_place(const struct fetcher *fetcher, struct chunk *chunk)
{
	char path[2 * PATH_MAX];
	int fd, rc;

	snprintf(path, sizeof(path), "%s/%s", fetcher->tree, chunk->source_file.path);
	fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
	if (fd < 0)
		return errno == ENOENT ? SOURCE_CHANGED : -errno;
	rc = is_as_listed(fd, chunk) ? walk(fetcher, chunk, fd) : SOURCE_CHANGED;
	if (rc == 0 && !is_as_listed(fd, chunk))
		rc = SOURCE_CHANGED;
	close(fd);
	return rc;
}

void member_extract(const struct fetcher *fetcher, struct chunk *chunk)
{
	const int rc = chunk->shard ? walk(fetcher, chunk, chunk->shard->fd)
				    : walk_in_place(fetcher, chunk);

	chunk_fail(chunk, rc,
		   rc == SOURCE_CHANGED ? "its archive changed or was deleted after it was listed"
					: NULL);
}
