/* Keeps a growing array of shards, and gives the engine a transfer for each one to download. */
#include "tools/fill/shards.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "cachestore/write/large_writer.h"
#include "tools/util/array.h"

int shards_add(struct shards *shards, const struct cs_shard *shard)
{
	struct cs_shard copy = *shard;
	char *path, *tag;

	if (shards->count == SHARDS_MAX)
		return -E2BIG;
	/* One allocation holds the path and the tag. */
	path = malloc(strlen(shard->path) + 1 + shard->file.tag_length);
	if (!path)
		return -ENOMEM;
	tag = stpcpy(path, shard->path) + 1;
	if (shard->file.tag_length > 0)
		memcpy(tag, shard->file.tag, shard->file.tag_length);
	copy.path = path;
	copy.file.tag = tag;
	if (!array_append(shards->items, shards->count, copy)) {
		free(path);
		return -ENOMEM;
	}
	return 0;
}

void shards_sort(struct shards *shards)
{
	size_t kept = 0;

	array_sort_by_id(shards->items, shards->count, sizeof(*shards->items));
	for (size_t i = 0; i < shards->count; i++) {
		if (kept > 0 && shards->items[kept - 1].id == shards->items[i].id)
			free((char *)shards->items[i].path);
		else
			shards->items[kept++] = shards->items[i];
	}
	shards->count = kept;
}

struct cs_shard *shards_find(const struct shards *shards, uint64_t id)
{
	return array_find_by_id(shards->items, shards->count, sizeof(*shards->items), id);
}

void shards_release(struct shards *shards)
{
	for (size_t i = 0; i < shards->count; i++)
		free((char *)shards->items[i].path);
	free(shards->items);
	*shards = (struct shards){ 0 };
}

uint64_t shards_bytes(const struct shards *shards)
{
	uint64_t bytes = 0;

	for (size_t i = 0; i < shards->count; i++)
		bytes += shards->items[i].file.size;
	return bytes;
}

void shards_start_progress(const struct shards *shards, struct progress *progress, double interval)
{
	progress_start(progress, "read", shards->count, shards_bytes(shards), interval);
}

struct downloads {
	struct transfer_queue queue;
	const struct cs_spool *spool;
	const struct cs_shard *shards;
	size_t count;
	size_t started;
	struct progress *progress;
};

struct download {
	struct transfer transfer;
	uint64_t shard_id;
	int fd; /* on the copy in the spool */
};

static bool is_spooled(const struct cs_spool *spool, const struct cs_shard *shard)
{
	const int fd = cs_spool_open(spool, shard);

	if (fd < 0)
		return false;
	close(fd);
	return true;
}

/* Returns 1 with a transfer, 0 if the shard needs none, or an error. */
static int start_download(struct downloads *downloads, const struct cs_shard *shard,
			  struct transfer **out)
{
	struct download *download;
	int fd;

	if (is_spooled(downloads->spool, shard)) {
		downloads->progress->files++;
		downloads->progress->bytes += shard->file.size;
		return 0;
	}
	fd = cs_spool_begin(downloads->spool, shard->id);
	if (fd < 0)
		return fd;
	/* A transfer of no bytes would be a request for a description. */
	if (shard->file.size == 0)
		return cs_spool_end(downloads->spool, shard->id, fd, true);
	download = malloc(sizeof(*download));
	if (!download) {
		const int rc = cs_spool_end(downloads->spool, shard->id, fd, false);

		return rc < 0 ? rc : -ENOMEM;
	}
	*download = (struct download){
		.transfer = { .path = shard->path,
			      .file = shard->file,
			      .length = shard->file.size },
		.shard_id = shard->id,
		.fd = fd,
	};
	*out = &download->transfer;
	return 1;
}

static int next_transfer(struct transfer_queue *queue, struct transfer **out)
{
	struct downloads *downloads = (struct downloads *)queue;
	int rc = 0;

	while (rc == 0 && downloads->started < downloads->count) {
		rc = start_download(downloads, &downloads->shards[downloads->started], out);
		downloads->started++;
	}
	return rc;
}

static int put_bytes(struct transfer_queue *queue, struct transfer *transfer, uint64_t at,
		     const char *data, size_t length)
{
	const struct download *download = (struct download *)transfer;

	(void)queue;
	return cs_large_write(download->fd, data, length, at);
}

static int end_transfer(struct transfer_queue *queue, struct transfer *transfer, bool whole)
{
	const struct downloads *downloads = (struct downloads *)queue;
	struct download *download = (struct download *)transfer;
	const int rc = cs_spool_end(downloads->spool, download->shard_id, download->fd, whole);

	free(download);
	return rc;
}

int shards_download(const struct cs_spool *spool, const struct cs_shard *items, size_t count,
		    struct engine_settings engine_settings, struct engine_result *out)
{
	struct downloads downloads = {
		.queue = { .next = next_transfer, .put = put_bytes, .end = end_transfer },
		.spool = spool,
		.shards = items,
		.count = count,
		.progress = engine_settings.progress,
	};

	engine_settings.transfers = &downloads.queue;
	return engine_run(&engine_settings, out);
}
