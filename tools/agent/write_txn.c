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
	int write_lock;
	struct cs_dataset_rw rw;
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
	const int write_lock = cs_write_lock_borrow(settings->cache->dir, settings->name);
	struct write_txn *txn =
		write_lock < 0 ? NULL : aligned_alloc(_Alignof(struct write_txn), sizeof(*txn));
	struct cs_dataset_rw *rw;
	int rc;

	if (!txn) {
		if (write_lock >= 0)
			close(write_lock);
		return write_lock < 0 ? write_lock : -ENOMEM;
	}
	memset(txn, 0, offsetof(struct write_txn, buffer));
	txn->write_lock = write_lock;
	txn->most_drafts = MIN(descriptors_divide().drafts, DRAFTS_MAX);
	rw = &txn->rw;
	rc = cs_dataset_rw_open(rw, settings->cache, settings->name)
		     ?: rw->dataset.seed == settings->seed ? 0
							   : -ESTALE;
	if (rc < 0) {
		write_txn_close(txn);
		return rc;
	}
	cs_quota_init(&txn->room, &rw->dataset, &rw->index, limits_for(settings, &rw->dataset),
		      write_lock);
	*out = txn;
	return 0;
}

static int end_draft(struct write_txn *txn, struct draft *draft)
{
	const int rc = draft->file.entry.id
			       ? ingest_end(txn->store, &draft->file, draft->lacking == 0)
			       : 0;

	cs_id_set_release(&draft->blocks);
	*draft = (struct draft){ 0 };
	return rc;
}

/* An error loses only copies of what the source still has. */
void write_txn_close(struct write_txn *txn)
{
	uint64_t files, bytes;

	if (!txn)
		return;
	for (int i = 0; i < DRAFTS_MAX; i++)
		end_draft(txn, &txn->drafts[i]);
	if (txn->store)
		ingest_close(txn->store, &files, &bytes);
	cs_dataset_rw_close(&txn->rw);
	close(txn->write_lock);
	free(txn);
}

static uint64_t unwritten_of(const struct write_txn *txn)
{
	uint64_t bytes = 0;

	for (int i = 0; i < DRAFTS_MAX; i++)
		bytes += txn->drafts[i].lacking;
	return bytes;
}

static int claim(struct write_txn *txn, uint64_t cost)
{
	struct cs_quota *room = &txn->room;
	const uint64_t unwritten = unwritten_of(txn),
		       wanted = unwritten + cost + MIN(room->pack_size, STEP_MAX);
	int rc = txn->store ? ingest_commit(txn->store, 0) : 0;

	/* Nothing is evicted for a file that the dataset's own limit would keep out, nor for a
	 * pool's copies. */
	if (rc == 0 && !cs_definition_get(&room->dataset->definition, CS_KEY_NODES, NULL) &&
	    cs_quota_measure(room).dataset >= (int64_t)(unwritten + cost))
		budget_evict_others(room, wanted, false);
	if (rc == 0 && (rc = cs_quota_acquire(room, wanted)) == 0)
		cs_quota_release(room, -(int64_t)unwritten);
	if (cs_quota_left(room) < (int64_t)cost)
		txn->claims_from = clock_now() + CLAIM_SECONDS;
	return rc;
}

/* Returns 1 if the file has been begun, and 0 if it does not fit, though others may. */
static int begin(struct write_txn *txn, struct ingest_file *file, const struct cs_entry *entry)
{
	const uint64_t cost = cs_file_cost(entry->size);
	int rc = 0;

	if (cs_quota_left(&txn->room) < (int64_t)cost && clock_now() >= txn->claims_from)
		rc = claim(txn, cost);
	if (rc == 0 && !txn->store)
		rc = ingest_open(&txn->store, &txn->rw.index, &txn->rw.slots, &txn->room,
				 INGEST_PROMPT);
	if (rc == 0)
		rc = ingest_begin(txn->store, file, entry);
	/* A large file's draft is still there while it is being synced. */
	if (rc == -EEXIST ||
	    (rc == INGEST_NO_ROOM &&
	     (cs_quota_left(&txn->room) >= CS_QUOTA_SLACK || unwritten_of(txn) > 0)))
		return 0;
	return rc ?: 1;
}

static int put(struct write_txn *txn, struct ingest_file *file, const struct chunk *chunk,
	       uint64_t at, size_t length)
{
	if (pread(chunk->fd, txn->buffer, length, (off_t)at) != (ssize_t)length)
		return -EIO;
	return ingest_put(txn->store, file, chunk->offset + at, txn->buffer, length);
}

static int keep_small(struct write_txn *txn, const struct chunk *chunk)
{
	struct ingest_file file;
	int ended, rc = begin(txn, &file, &chunk->entry);

	if (rc <= 0)
		return rc;
	rc = put(txn, &file, chunk, 0, chunk->length);
	ended = ingest_end(txn->store, &file, rc == 0);
	return rc ?: ended ?: 1;
}

/* Returns as begin(). */
static int find_draft(struct write_txn *txn, const struct chunk *chunk, struct draft **out)
{
	const struct cs_entry *entry = &chunk->entry;
	struct draft *draft = txn->drafts;
	struct ingest_file file;
	int rc;

	for (struct draft *other = draft; other < txn->drafts + txn->most_drafts; other++) {
		*out = other;
		if (other->file.entry.id == entry->id)
			return other->version == chunk->transfer.seen;
		if (other->added_at < draft->added_at)
			draft = other;
	}
	rc = end_draft(txn, draft) ?: begin(txn, &file, entry);
	if (rc <= 0)
		return rc;
	*draft = (struct draft){ file, .lacking = entry->size, .version = chunk->transfer.seen };
	*out = draft;
	return cs_id_set_init(&draft->blocks, howmany(entry->size, CHUNK_BLOCK_SIZE)) ?: 1;
}

static int keep_blocks(struct write_txn *txn, const struct chunk *chunk)
{
	struct draft *draft;
	int rc = find_draft(txn, chunk, &draft);

	if (rc <= 0)
		return rc;
	draft->added_at = clock_now();
	for (uint64_t at = 0; at < chunk->length && !write_txn_is_recalled(txn);
	     at += CHUNK_BLOCK_SIZE) {
		const size_t length = MIN(chunk->length - at, CHUNK_BLOCK_SIZE);

		if (!cs_id_set_assign(&draft->blocks, (chunk->offset + at) / CHUNK_BLOCK_SIZE,
				      true))
			continue;
		rc = put(txn, &draft->file, chunk, at, length);
		if (rc < 0)
			return rc;
		draft->lacking -= length;
	}
	return (draft->lacking == 0 ? end_draft(txn, draft) : 0) ?: 1;
}

int write_txn_store(struct write_txn *txn, const struct chunk *chunk)
{
	struct cs_slots *slots = &txn->rw.slots;
	struct cs_slot slot;

	/* A reader of an old index may ask for an id whose segment has gone. */
	if (cs_slots_map(slots, chunk->entry.id) < 0 ||
	    cs_slots_get(slots, chunk->entry.id, &slot) < 0 || slot.pack != CS_PACK_NONE)
		return 0;
	return chunk->entry.size < CS_LARGE_MIN ? keep_small(txn, chunk) : keep_blocks(txn, chunk);
}

bool write_txn_has_drafts(const struct write_txn *txn)
{
	return unwritten_of(txn) > 0;
}

bool write_txn_is_recalled(const struct write_txn *txn)
{
	return cs_write_lock_is_recalled(txn->write_lock);
}
