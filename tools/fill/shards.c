#include "tools/fill/shards.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "cachestore/write/large_writer.h"
#include "tools/util/array.h"

int shards_add(struct shards *shards, const struct cs_shard *shard)
{
	struct cs_shard copy = *shard;
	char *text;

	if (shards->count == SHARDS_MAX)
		return -E2BIG;
	text = malloc(strlen(shard->path) + 1 + shard->file.tag_length);
	if (!text)
		return -ENOMEM;
	copy.path = text;
	copy.file.tag = memcpy(stpcpy(text, shard->path) + 1, shard->file.tag ?: "",
			       shard->file.tag_length);
	if (array_append(shards->items, shards->count, copy))
		return 0;
	free(text);
	return -ENOMEM;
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
	struct transfer_queue orders;
	const struct cs_spool *spool;
	const struct cs_shard *next, *end;
	struct progress *progress;
};

struct download {
	struct transfer order;
	uint64_t id;
	int fd;
};

/* Returns as `next` in struct transfer_queue, but with 0 if there is nothing to fetch. */
static int start_download(struct downloads *downloads, const struct cs_shard *shard,
			  struct transfer **out)
{
	struct download *download;
	int fd = cs_spool_open(downloads->spool, shard);

	if (fd >= 0) {
		close(fd);
		downloads->progress->files++;
		downloads->progress->bytes += shard->file.size;
		return 0;
	}
	fd = cs_spool_begin(downloads->spool, shard->id);
	if (fd < 0 || shard->file.size == 0)
		return fd < 0 ? fd : cs_spool_end(downloads->spool, shard->id, fd, true);
	download = malloc(sizeof(*download));
	if (!download)
		return cs_spool_end(downloads->spool, shard->id, fd, false) ?: -ENOMEM;
	*download = (struct download){ { shard->path, shard->file, 0, shard->file.size },
				       shard->id,
				       fd };
	*out = &download->order;
	return 1;
}

static int next(struct transfer_queue *orders, struct transfer **out)
{
	struct downloads *downloads = (struct downloads *)orders;
	int rc = 0;

	while (rc == 0 && downloads->next < downloads->end)
		rc = start_download(downloads, downloads->next++, out);
	return rc;
}

static int put(struct transfer_queue *orders, struct transfer *order, uint64_t at, const char *data,
	       size_t length)
{
	(void)orders;
	return cs_large_write(((struct download *)order)->fd, data, length, at);
}

static int end(struct transfer_queue *orders, struct transfer *order, bool whole)
{
	struct download *download = (struct download *)order;
	int rc = cs_spool_end(((struct downloads *)orders)->spool, download->id, download->fd,
			      whole);

	free(download);
	return rc;
}

int shards_download(const struct cs_spool *spool, const struct cs_shard *items, size_t count,
		    struct engine_job job, struct engine_result *out)
{
	struct downloads downloads = {
		{ next, put, end }, spool, items, items + count, job.progress
	};

	job.orders = &downloads.orders;
	return engine_run(&job, out);
}
