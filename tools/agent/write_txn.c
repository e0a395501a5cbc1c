#include "tools/agent/write_txn.h"

#include <errno.h>
#include <stddef.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#include "cachestore/host/read/large.h"
#include "cachestore/util/id_set.h"
#include "cachestore/write/dataset_rw.h"
#include "cachestore/write/large_writer.h"
#include "cachestore/write/pack_writer.h"
#include "cachestore/write/write_lock.h"
#include "tools/agent/descriptors.h"
#include "tools/ingest/budget.h"
#include "tools/ingest/ingest.h"
#include "tools/util/clock.h"

/*
 * Large files that are being read at once. A further one replaces the one least recently added
 * to.
 */
#define DRAFTS_MAX 64
/* Room is claimed, and others are evicted, in steps of a pack or at most this. */
#define STEP_MAX (1 << 30)
#define CLAIM_SECONDS 10.0

struct draft {
	struct ingest_file file; /* its id is 0 if this is unused */
	struct cs_id_set blocks;
	uint64_t lacking; /* bytes */
	uint64_t version; /* as `seen` in struct transfer */
	double added_at;
};

struct write_txn {
	int lease;
	struct cs_dataset_rw shelf;
	struct cs_quota room;
	struct ingest *store;
	double claims_from; /* after a claim that was in vain, no other until then */
	size_t most_drafts;
	struct draft drafts[DRAFTS_MAX];
	_Alignas(CS_LARGE_ALIGNMENT) char buffer[CS_LARGE_MIN];
};

static struct cs_limits limits_for(const struct agent_settings *settings,
				   const struct cs_dataset *dataset)
{
	struct cs_limits limits = cs_limits_of(settings->cache, &dataset->definition);

	if (settings->cache_size >= 0)
		limits.cache = settings->cache_size;
	if (cs_definition_get(&settings->limits, CS_KEY_MIN_FREE, NULL))
		limits.min_free = cs_min_free_of(&settings->limits);
	return limits;
}

int write_txn_open(struct write_txn **out, const struct agent_settings *settings)
{
	const int lease = cs_write_lock_borrow(settings->cache->dir, settings->name);
	struct write_txn *session =
		lease < 0 ? NULL : aligned_alloc(_Alignof(struct write_txn), sizeof(*session));
	struct cs_dataset_rw *shelf;
	int rc;

	if (!session) {
		if (lease >= 0)
			close(lease);
		return lease < 0 ? lease : -ENOMEM;
	}
	memset(session, 0, offsetof(struct write_txn, buffer));
	session->lease = lease;
	session->most_drafts = MIN(descriptors_divide().drafts, DRAFTS_MAX);
	shelf = &session->shelf;
	rc = cs_dataset_rw_open(shelf, settings->cache, settings->name)
		     ?: shelf->dataset.seed == settings->seed ? 0
							      : -ESTALE;
	if (rc < 0) {
		write_txn_close(session);
		return rc;
	}
	cs_quota_init(&session->room, &shelf->dataset, &shelf->index,
		      limits_for(settings, &shelf->dataset), lease);
	*out = session;
	return 0;
}

static int end_draft(struct write_txn *session, struct draft *draft)
{
	const int rc = draft->file.entry.id
			       ? ingest_end(session->store, &draft->file, draft->lacking == 0)
			       : 0;

	cs_id_set_release(&draft->blocks);
	*draft = (struct draft){ 0 };
	return rc;
}

/* An error loses only copies of what the source still has. */
void write_txn_close(struct write_txn *session)
{
	uint64_t files, bytes;

	if (!session)
		return;
	for (int i = 0; i < DRAFTS_MAX; i++)
		end_draft(session, &session->drafts[i]);
	if (session->store)
		ingest_close(session->store, &files, &bytes);
	cs_dataset_rw_close(&session->shelf);
	close(session->lease);
	free(session);
}

static uint64_t unwritten_of(const struct write_txn *session)
{
	uint64_t bytes = 0;

	for (int i = 0; i < DRAFTS_MAX; i++)
		bytes += session->drafts[i].lacking;
	return bytes;
}

static int claim(struct write_txn *session, uint64_t cost)
{
	struct cs_quota *room = &session->room;
	const uint64_t unwritten = unwritten_of(session),
		       wanted = unwritten + cost + MIN(room->pack_size, STEP_MAX);
	int rc = session->store ? ingest_commit(session->store, 0) : 0;

	/* Nothing is evicted for a file that the dataset's own limit would keep out, nor for a
	 * pool's copies. */
	if (rc == 0 && !cs_definition_get(&room->dataset->definition, CS_KEY_NODES, NULL) &&
	    cs_quota_measure(room).dataset >= (int64_t)(unwritten + cost))
		budget_evict_others(room, wanted, false);
	if (rc == 0 && (rc = cs_quota_acquire(room, wanted)) == 0)
		cs_quota_release(room, -(int64_t)unwritten);
	if (cs_quota_left(room) < (int64_t)cost)
		session->claims_from = clock_now() + CLAIM_SECONDS;
	return rc;
}

/* Returns 1 if the file has been begun, and 0 if it does not fit, though others may. */
static int begin(struct write_txn *session, struct ingest_file *file, const struct cs_entry *entry)
{
	const uint64_t cost = cs_file_cost(entry->size);
	int rc = 0;

	if (cs_quota_left(&session->room) < (int64_t)cost && clock_now() >= session->claims_from)
		rc = claim(session, cost);
	if (rc == 0 && !session->store)
		rc = ingest_open(&session->store, &session->shelf.index, &session->shelf.slots,
				 &session->room, INGEST_PROMPT);
	if (rc == 0)
		rc = ingest_begin(session->store, file, entry);
	/* A large file's draft is still there while it is being synced. */
	if (rc == -EEXIST ||
	    (rc == INGEST_NO_ROOM &&
	     (cs_quota_left(&session->room) >= CS_QUOTA_SLACK || unwritten_of(session) > 0)))
		return 0;
	return rc ?: 1;
}

static int put(struct write_txn *session, struct ingest_file *file, const struct chunk *chunk,
	       uint64_t at, size_t length)
{
	if (pread(chunk->fd, session->buffer, length, (off_t)at) != (ssize_t)length)
		return -EIO;
	return ingest_put(session->store, file, chunk->offset + at, session->buffer, length);
}

static int keep_small(struct write_txn *session, const struct chunk *chunk)
{
	struct ingest_file file;
	int ended, rc = begin(session, &file, &chunk->entry);

	if (rc <= 0)
		return rc;
	rc = put(session, &file, chunk, 0, chunk->length);
	ended = ingest_end(session->store, &file, rc == 0);
	return rc ?: ended ?: 1;
}

/* Returns as begin(). */
static int find_draft(struct write_txn *session, const struct chunk *chunk, struct draft **out)
{
	const struct cs_entry *entry = &chunk->entry;
	struct draft *draft = session->drafts;
	struct ingest_file file;
	int rc;

	for (struct draft *other = draft; other < session->drafts + session->most_drafts; other++) {
		*out = other;
		if (other->file.entry.id == entry->id)
			return other->version == chunk->order.seen;
		if (other->added_at < draft->added_at)
			draft = other;
	}
	rc = end_draft(session, draft) ?: begin(session, &file, entry);
	if (rc <= 0)
		return rc;
	*draft = (struct draft){ file, .lacking = entry->size, .version = chunk->order.seen };
	*out = draft;
	return cs_id_set_init(&draft->blocks, howmany(entry->size, CHUNK_BLOCK)) ?: 1;
}

static int keep_blocks(struct write_txn *session, const struct chunk *chunk)
{
	struct draft *draft;
	int rc = find_draft(session, chunk, &draft);

	if (rc <= 0)
		return rc;
	draft->added_at = clock_now();
	for (uint64_t at = 0; at < chunk->length && !write_txn_is_recalled(session);
	     at += CHUNK_BLOCK) {
		const size_t length = MIN(chunk->length - at, CHUNK_BLOCK);

		if (!cs_id_set_assign(&draft->blocks, (chunk->offset + at) / CHUNK_BLOCK, true))
			continue;
		rc = put(session, &draft->file, chunk, at, length);
		if (rc < 0)
			return rc;
		draft->lacking -= length;
	}
	return (draft->lacking == 0 ? end_draft(session, draft) : 0) ?: 1;
}

int write_txn_keep(struct write_txn *session, const struct chunk *chunk)
{
	struct cs_slots *slots = &session->shelf.slots;
	struct cs_slot slot;

	/* A reader of an old index may ask for an id whose segment has gone. */
	if (cs_slots_map(slots, chunk->entry.id) < 0 ||
	    cs_slots_get(slots, chunk->entry.id, &slot) < 0 || slot.pack != CS_PACK_NONE)
		return 0;
	return chunk->entry.size < CS_LARGE_MIN ? keep_small(session, chunk)
						: keep_blocks(session, chunk);
}

bool write_txn_has_drafts(const struct write_txn *session)
{
	return unwritten_of(session) > 0;
}

bool write_txn_is_recalled(const struct write_txn *session)
{
	return cs_write_lock_is_recalled(session->lease);
}
