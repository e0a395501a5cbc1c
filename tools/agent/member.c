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
	struct piece *piece;
	char block[PIECE_BLOCK];
};

static int offer(struct extract *extract, uint64_t place)
{
	struct search *search = (struct search *)extract;
	struct piece *piece = search->piece;
	int rc = 0;

	if (place != piece->entry.place)
		return 0;
	for (uint64_t at = 0; rc == 0 && at < piece->length; at += PIECE_BLOCK) {
		const size_t length = MIN(piece->length - at, PIECE_BLOCK);

		rc = extract_read(extract, search->block, length, at + length == piece->length)
			     ?: piece_write(piece, search->block, length, at);
	}
	return rc ?: FOUND;
}

static int walk(const struct fetcher *fetcher, struct piece *piece, int fd)
{
	struct search *search = malloc(sizeof(*search));
	int rc;

	if (!search)
		return -ENOMEM;
	search->extract = (struct extract){ &fetcher->dataset->definition, &piece->holder, fd,
					    fetcher->archive, .offer = offer };
	search->piece = piece;
	rc = extract_has_same_rules(&search->extract) ? extract_walk(&search->extract) : 0;
	if (rc == 0)
		piece_fail(piece, SOURCE_CHANGED, "its archive is not as it was listed");
	else if (rc != FOUND && *search->extract.why)
		piece_fail(piece, -EIO, search->extract.why);
	free(search);
	return rc == FOUND ? 0 : rc;
}

static bool is_as_listed(int fd, const struct piece *piece)
{
	struct stat st;

	return fstat(fd, &st) == 0 && cs_entry_matches(&piece->holder.file, &st);
}

static int walk_in_place(const struct fetcher *fetcher, struct piece *piece)
{
	char path[2 * PATH_MAX];
	int fd, rc;

	snprintf(path, sizeof(path), "%s/%s", fetcher->tree, piece->holder.path);
	fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
	if (fd < 0)
		return errno == ENOENT ? SOURCE_CHANGED : -errno;
	rc = is_as_listed(fd, piece) ? walk(fetcher, piece, fd) : SOURCE_CHANGED;
	if (rc == 0 && !is_as_listed(fd, piece))
		rc = SOURCE_CHANGED;
	close(fd);
	return rc;
}

void member_extract(const struct fetcher *fetcher, struct piece *piece)
{
	const int rc = piece->shard ? walk(fetcher, piece, piece->shard->fd)
				    : walk_in_place(fetcher, piece);

	piece_fail(piece, rc,
		   rc == SOURCE_CHANGED ? "its archive changed or was deleted after it was listed"
					: NULL);
}
