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

void table_init(struct table *table, struct fetcher *fetcher, size_t most)
{
	*table = (struct table){ fetcher, most, TAILQ_HEAD_INITIALIZER(table->pieces) };
}

static bool is_of(const struct piece *piece, const struct cs_entry *entry,
		  const struct cs_shard *holder)
{
	return piece->entry.id == entry->id && piece->holder.id == holder->id;
}

/* One that has all of that range, or may yet. */
static struct piece *find(const struct table *table, const struct cs_entry *entry,
			  const struct cs_shard *holder, uint64_t offset, uint64_t length)
{
	struct piece *piece;

	TAILQ_FOREACH(piece, &table->pieces, link)
	if (is_of(piece, entry, holder) && !piece->order.error && piece->offset <= offset &&
	    offset + length <= piece->offset + piece->length)
		break;
	return piece;
}

/* For a source that was listed without version tags, the blocks of a file must at least agree. */
static uint64_t version_seen(const struct table *table, const struct piece *fresh)
{
	const struct piece *piece;

	TAILQ_FOREACH(piece, &table->pieces, link)
	if (is_of(piece, &fresh->entry, &fresh->holder) && piece->order.seen)
		return piece->order.seen;
	return 0;
}

static struct piece *provide(struct table *table, const struct cs_question *question,
			     uint64_t offset, uint64_t length);

static void start(struct table *table, struct piece *piece)
{
	const bool in_sequence = piece->entry.place & CS_PLACE_IN_SEQUENCE;
	const struct cs_shard *holder = &piece->holder;

	if (piece->length < piece->entry.size)
		piece->order.seen = version_seen(table, piece);
	piece->from_peer_only =
		in_sequence && peers_own(table->fetcher->job.peers, piece->order.named);
	if (in_sequence && !piece->from_peer_only && !fetcher_is_local(table->fetcher)) {
		const struct cs_question whole = { { .size = holder->file.size },
						   *holder,
						   .path = "" };
		struct piece *shard = provide(table, &whole, 0, holder->file.size);

		piece->shard = shard ? piece_share(shard) : NULL;
		piece_fail(piece, shard ? 0 : -ENOMEM, NULL);
	}
	if (!piece->shard || piece->shard->done)
		fetcher_add(table->fetcher, piece);
}

static struct piece *provide(struct table *table, const struct cs_question *question,
			     uint64_t offset, uint64_t length)
{
	struct piece *piece = find(table, &question->entry, &question->holder, offset, length);

	if (piece)
		TAILQ_REMOVE(&table->pieces, piece, link);
	else if ((piece = piece_create(question, offset, length)))
		start(table, piece);
	else
		return NULL;
	TAILQ_INSERT_HEAD(&table->pieces, piece, link);
	piece->used_at = clock_now();
	return piece;
}

static struct piece *provide_block(struct table *table, const struct cs_question *question,
				   uint64_t offset)
{
	return provide(table, question, offset, MIN(PIECE_BLOCK, question->entry.size - offset));
}

static struct piece *read_block(struct table *table, const struct cs_question *question)
{
	const uint64_t offset = question->offset - question->offset % PIECE_BLOCK;
	const struct piece *before =
		offset ? find(table, &question->entry, &question->holder, offset - 1, 1) : NULL;
	struct piece *piece = provide_block(table, question, offset);

	if (!piece || !before || before == piece)
		return piece;
	piece->streak = MIN(before->streak + 1, AHEAD_MAX);
	for (uint64_t i = 1; i <= piece->streak && offset + i * PIECE_BLOCK < question->entry.size;
	     i++)
		provide_block(table, question, offset + i * PIECE_BLOCK);
	return piece;
}

struct piece *table_ask(struct table *table, const struct cs_question *question)
{
	const struct cs_entry *entry = &question->entry;
	struct piece *piece;

	if (question->whole || entry->size < CS_LARGE_MIN || (entry->place & CS_PLACE_IN_SEQUENCE))
		piece = provide(table, question, 0, entry->size);
	else
		piece = read_block(table, question);
	return piece ? piece_share(piece) : NULL;
}

static void forget(struct table *table, struct piece *piece)
{
	TAILQ_REMOVE(&table->pieces, piece, link);
	piece_put(piece);
}

static void start_members(struct table *table, const struct piece *shard)
{
	struct piece *member;

	TAILQ_FOREACH(member, &table->pieces, link)
	{
		if (member->shard != shard)
			continue;
		piece_fail(member, shard->order.error, shard->why);
		fetcher_add(table->fetcher, member);
	}
}

bool table_settle(struct table *table, struct piece *piece)
{
	if (piece->from_peer_only && piece->order.error) {
		piece_reset(piece);
		start(table, piece);
		return false;
	}
	piece->done = true;
	piece->used_at = clock_now();
	piece_put(piece->shard);
	piece->shard = NULL;
	if (piece->entry.id == 0)
		start_members(table, piece);
	/* The next to ask tries again. */
	if (piece->order.error)
		forget(table, piece);
	return true;
}

void table_trim(struct table *table)
{
	const double oldest = clock_now() - RECENT_SECONDS;
	size_t count = 0, on_disk = 0;
	uint64_t memory = 0;

	for (struct piece *piece = TAILQ_FIRST(&table->pieces), *next; piece; piece = next) {
		const bool over =
			++count > table->most ||
			(piece->in_memory ? memory > RECENT_MEMORY : on_disk >= RECENT_ON_DISK);

		next = TAILQ_NEXT(piece, link);
		if (piece->done && (over || piece->used_at < oldest))
			forget(table, piece);
		else if (piece->in_memory)
			memory += piece->length;
		else
			on_disk += piece->fd >= 0;
	}
}
