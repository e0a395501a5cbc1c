#include "tools/agent/inflight.h"

#include <errno.h>
#include <sys/param.h>
#include <sys/queue.h>

#include "cachestore/host/read/large.h"
#include "tools/util/clock.h"

#define RECENT_SECONDS 30
#define RECENT_MEMORY (256 << 20)
#define RECENT_ON_DISK 4
/* A reader that takes one block after another gets as many more fetched ahead, up to this. */
#define AHEAD_MAX 16

void inflight_init(struct inflight *table, struct fetcher *fetcher, size_t most)
{
	*table = (struct inflight){ fetcher, most, TAILQ_HEAD_INITIALIZER(table->chunks) };
}

static bool is_of(const struct chunk *chunk, const struct cs_entry *entry,
		  const struct cs_shard *source_file)
{
	return chunk->entry.id == entry->id && chunk->source_file.id == source_file->id;
}

/* One that has all of that range, or may yet. */
static struct chunk *find(const struct inflight *table, const struct cs_entry *entry,
			  const struct cs_shard *source_file, uint64_t offset, uint64_t length)
{
	struct chunk *chunk;

	TAILQ_FOREACH(chunk, &table->chunks, link)
	if (is_of(chunk, entry, source_file) && !chunk->transfer.error && chunk->offset <= offset &&
	    offset + length <= chunk->offset + chunk->length)
		break;
	return chunk;
}

/* For a source that was listed without version tags, the blocks of a file must at least agree. */
static uint64_t version_seen(const struct inflight *table, const struct chunk *fresh)
{
	const struct chunk *chunk;

	TAILQ_FOREACH(chunk, &table->chunks, link)
	if (is_of(chunk, &fresh->entry, &fresh->source_file) && chunk->transfer.seen)
		return chunk->transfer.seen;
	return 0;
}

static struct chunk *provide(struct inflight *table, const struct cs_miss_request *request,
			     uint64_t offset, uint64_t length);

static void start(struct inflight *table, struct chunk *chunk)
{
	const bool in_sequence = chunk->entry.locator & CS_LOCATOR_SEQUENTIAL;
	const struct cs_shard *source_file = &chunk->source_file;

	if (chunk->length < chunk->entry.size)
		chunk->transfer.seen = version_seen(table, chunk);
	chunk->from_peer_only =
		in_sequence && peers_own(table->fetcher->job.peers, chunk->transfer.named);
	if (in_sequence && !chunk->from_peer_only && !fetcher_is_local(table->fetcher)) {
		const struct cs_miss_request whole = { { .size = source_file->file.size },
						       *source_file,
						       .path = "" };
		struct chunk *shard = provide(table, &whole, 0, source_file->file.size);

		chunk->shard = shard ? chunk_get(shard) : NULL;
		chunk_fail(chunk, shard ? 0 : -ENOMEM, NULL);
	}
	if (!chunk->shard || chunk->shard->done)
		fetcher_add(table->fetcher, chunk);
}

static struct chunk *provide(struct inflight *table, const struct cs_miss_request *request,
			     uint64_t offset, uint64_t length)
{
	struct chunk *chunk = find(table, &request->entry, &request->source_file, offset, length);

	if (chunk)
		TAILQ_REMOVE(&table->chunks, chunk, link);
	else if ((chunk = chunk_create(request, offset, length)))
		start(table, chunk);
	else
		return NULL;
	TAILQ_INSERT_HEAD(&table->chunks, chunk, link);
	chunk->used_at = clock_now();
	return chunk;
}

static struct chunk *provide_block(struct inflight *table, const struct cs_miss_request *request,
				   uint64_t offset)
{
	return provide(table, request, offset, MIN(CHUNK_BLOCK_SIZE, request->entry.size - offset));
}

static struct chunk *read_block(struct inflight *table, const struct cs_miss_request *request)
{
	const uint64_t offset = request->offset - request->offset % CHUNK_BLOCK_SIZE;
	const struct chunk *before =
		offset ? find(table, &request->entry, &request->source_file, offset - 1, 1) : NULL;
	struct chunk *chunk = provide_block(table, request, offset);

	if (!chunk || !before || before == chunk)
		return chunk;
	chunk->streak = MIN(before->streak + 1, AHEAD_MAX);
	for (uint64_t i = 1;
	     i <= chunk->streak && offset + i * CHUNK_BLOCK_SIZE < request->entry.size; i++)
		provide_block(table, request, offset + i * CHUNK_BLOCK_SIZE);
	return chunk;
}

struct chunk *inflight_get(struct inflight *table, const struct cs_miss_request *request)
{
	const struct cs_entry *entry = &request->entry;
	struct chunk *chunk;

	if (request->whole || entry->size < CS_LARGE_MIN ||
	    (entry->locator & CS_LOCATOR_SEQUENTIAL))
		chunk = provide(table, request, 0, entry->size);
	else
		chunk = read_block(table, request);
	return chunk ? chunk_get(chunk) : NULL;
}

static void forget(struct inflight *table, struct chunk *chunk)
{
	TAILQ_REMOVE(&table->chunks, chunk, link);
	chunk_put(chunk);
}

static void start_members(struct inflight *table, const struct chunk *shard)
{
	struct chunk *member;

	TAILQ_FOREACH(member, &table->chunks, link)
	{
		if (member->shard != shard)
			continue;
		chunk_fail(member, shard->transfer.error, shard->why);
		fetcher_add(table->fetcher, member);
	}
}

bool inflight_finish(struct inflight *table, struct chunk *chunk)
{
	if (chunk->from_peer_only && chunk->transfer.error) {
		chunk_reset(chunk);
		start(table, chunk);
		return false;
	}
	chunk->done = true;
	chunk->used_at = clock_now();
	chunk_put(chunk->shard);
	chunk->shard = NULL;
	if (chunk->entry.id == 0)
		start_members(table, chunk);
	/* The next to ask tries again. */
	if (chunk->transfer.error)
		forget(table, chunk);
	return true;
}

void inflight_trim(struct inflight *table)
{
	const double oldest = clock_now() - RECENT_SECONDS;
	size_t count = 0, on_disk = 0;
	uint64_t memory = 0;

	for (struct chunk *chunk = TAILQ_FIRST(&table->chunks), *next; chunk; chunk = next) {
		const bool over =
			++count > table->most ||
			(chunk->in_memory ? memory > RECENT_MEMORY : on_disk >= RECENT_ON_DISK);

		next = TAILQ_NEXT(chunk, link);
		if (chunk->done && (over || chunk->used_at < oldest))
			forget(table, chunk);
		else if (chunk->in_memory)
			memory += chunk->length;
		else
			on_disk += chunk->fd >= 0;
	}
}
