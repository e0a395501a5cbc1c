/*
 * Copies chunks into the cache. A small file is one chunk, and is stored at once. A large file
 * collects in a draft, block by block and in any sequence, and is stored when it has them all.
 */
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

/* When all drafts are in use, a new one replaces the one that was least recently added to. */
#define DRAFTS_MAX 64
/* The quota grows, and other datasets are evicted, by the size of a pack or at most by this. */
#define QUOTA_STEP_MAX (1 << 30)
/* If the quota could not grow enough, that is not tried again for this long. */
#define QUOTA_RETRY_SECONDS 10.0

/* A large file of which some blocks have been stored. It is all zeros while it is unused. */
struct draft {
	struct ingest_file file;
	struct cs_id_set blocks; /* those that it has */
	uint64_t missing_bytes;
	uint64_t seen; /* the version that its blocks came from; see enum cs_seen */
	double added_at;
};

struct write_txn {
	int write_lock;
	struct cs_dataset_rw rw;
	struct cs_quota quota;
	double quota_retry_at;
	struct ingest *ingest; /* NULL until the first file is begun */
	size_t max_drafts;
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

static int open_dataset(struct write_txn *txn, const struct agent_settings *settings)
{
	const struct cs_dataset *dataset = &txn->rw.dataset;
	const int rc = cs_dataset_rw_open(&txn->rw, settings->cache, settings->name);

	if (rc < 0)
		return rc;
	if (dataset->seed != settings->seed)
		return -ESTALE;
	cs_quota_init(&txn->quota, dataset, &txn->rw.index, limits_for(settings, dataset),
		      txn->write_lock);
	return 0;
}

int write_txn_open(struct write_txn **out, const struct agent_settings *settings)
{
	const int write_lock = cs_write_lock_borrow(settings->cache->dir, settings->name);
	struct write_txn *txn;
	int rc;

	if (write_lock < 0)
		return write_lock;
	txn = aligned_alloc(_Alignof(struct write_txn), sizeof(*txn));
	if (!txn) {
		close(write_lock);
		return -ENOMEM;
	}
	/* The buffer is left untouched, so that its pages take no memory until they are used. */
	memset(txn, 0, offsetof(struct write_txn, buffer));
	txn->write_lock = write_lock;
	txn->max_drafts = MIN(descriptors_divide().drafts, DRAFTS_MAX);

	rc = open_dataset(txn, settings);
	if (rc < 0) {
		write_txn_close(txn);
		return rc;
	}
	*out = txn;
	return 0;
}

/* Stores the draft's file if that is complete, or else discards it. The draft may be unused. */
static int end_draft(struct write_txn *txn, struct draft *draft)
{
	int rc = 0;

	if (draft->file.entry.id != 0)
		rc = ingest_end(txn->ingest, &draft->file, draft->missing_bytes == 0);
	cs_id_set_release(&draft->blocks);
	*draft = (struct draft){ 0 };
	return rc;
}

/* Errors are ignored here, since they lose only copies of files that the source still has. */
void write_txn_close(struct write_txn *txn)
{
	uint64_t files, bytes;

	if (!txn)
		return;
	for (int i = 0; i < DRAFTS_MAX; i++)
		end_draft(txn, &txn->drafts[i]);
	if (txn->ingest)
		ingest_close(txn->ingest, &files, &bytes);
	cs_dataset_rw_close(&txn->rw);
	close(txn->write_lock);
	free(txn);
}

/* Returns the bytes that are reserved for drafts, but are not on the disk yet. */
static uint64_t unwritten_bytes(const struct write_txn *txn)
{
	uint64_t bytes = 0;

	for (int i = 0; i < DRAFTS_MAX; i++)
		bytes += txn->drafts[i].missing_bytes;
	return bytes;
}

/*
 * Other datasets are not evicted for a file that this dataset's own limit would keep out. Nor are
 * they in a pool, where a miss is as a rule a copy of another node's file.
 */
static bool may_evict_others(const struct write_txn *txn, uint64_t needed)
{
	if (cs_definition_get(&txn->rw.dataset.definition, CS_KEY_NODES, NULL))
		return false;
	return cs_quota_measure(&txn->quota).dataset >= (int64_t)needed;
}

/* Acquires a new quota, for the drafts, a file of that cost, and a step more if there is space. */
static int renew_quota(struct write_txn *txn, uint64_t cost)
{
	const uint64_t unwritten = unwritten_bytes(txn);
	const uint64_t needed = unwritten + cost;
	const uint64_t wanted = needed + MIN(txn->quota.pack_size, QUOTA_STEP_MAX);
	int rc;

	/* A quota comes from measuring the disk, so what has been stored must be there first. */
	if (txn->ingest) {
		rc = ingest_commit(txn->ingest);
		if (rc < 0)
			return rc;
	}
	if (may_evict_others(txn, needed))
		budget_evict_others(&txn->quota, wanted, false);
	rc = cs_quota_acquire(&txn->quota, wanted);
	if (rc < 0)
		return rc;
	/* The drafts' bytes are reserved again, whether they fit or not. */
	cs_quota_overdraw(&txn->quota, unwritten);
	if (cs_quota_left(&txn->quota) < (int64_t)cost)
		txn->quota_retry_at = clock_now() + QUOTA_RETRY_SECONDS;
	return 0;
}

/* Whether to go on after a file did not fit: a smaller one may, or a draft may yet be completed. */
static bool has_room_for_others(struct write_txn *txn)
{
	return cs_quota_left(&txn->quota) >= CS_QUOTA_SLACK || unwritten_bytes(txn) > 0;
}

/* Reserves space for a file, and begins it. Returns as write_txn_store(). */
static int begin_file(struct write_txn *txn, struct ingest_file *file, const struct cs_entry *entry)
{
	const uint64_t cost = cs_file_cost(entry->size);
	int rc = 0;

	if (cs_quota_left(&txn->quota) < (int64_t)cost && clock_now() >= txn->quota_retry_at)
		rc = renew_quota(txn, cost);
	if (rc == 0 && !txn->ingest)
		rc = ingest_open(&txn->ingest, &txn->rw.index, &txn->rw.slots, &txn->quota,
				 INGEST_PROMPT_COMMIT_SECONDS);
	if (rc == 0)
		rc = ingest_begin(txn->ingest, file, entry);
	if (rc == 0)
		return WRITE_TXN_TAKEN;
	/* A large file that has just been completed still has its draft, while that is synced. */
	if (rc == -EEXIST)
		return WRITE_TXN_SKIPPED;
	if (rc == INGEST_NO_ROOM && has_room_for_others(txn))
		return WRITE_TXN_SKIPPED;
	return rc;
}

/* `at` counts from the start of the chunk. */
static int copy_range(struct write_txn *txn, struct ingest_file *file, const struct chunk *chunk,
		      uint64_t at, size_t length)
{
	const ssize_t count = pread(chunk->fd, txn->buffer, length, (off_t)at);

	if (count != (ssize_t)length)
		return -EIO;
	return ingest_put(txn->ingest, file, chunk->offset + at, txn->buffer, length);
}

static int store_small_file(struct write_txn *txn, const struct chunk *chunk)
{
	struct ingest_file file;
	int rc = begin_file(txn, &file, &chunk->entry);

	if (rc != WRITE_TXN_TAKEN)
		return rc;
	rc = copy_range(txn, &file, chunk, 0, chunk->length);
	if (rc < 0) {
		ingest_end(txn->ingest, &file, false);
		return rc;
	}
	rc = ingest_end(txn->ingest, &file, true);
	return rc < 0 ? rc : WRITE_TXN_TAKEN;
}

static struct draft *find_draft(struct write_txn *txn, uint64_t id)
{
	for (size_t i = 0; i < txn->max_drafts; i++)
		if (txn->drafts[i].file.entry.id == id)
			return &txn->drafts[i];
	return NULL;
}

/* An unused draft has a time of 0, so it is chosen before any that is in use. */
static struct draft *oldest_draft(struct write_txn *txn)
{
	struct draft *oldest = &txn->drafts[0];

	for (size_t i = 1; i < txn->max_drafts; i++)
		if (txn->drafts[i].added_at < oldest->added_at)
			oldest = &txn->drafts[i];
	return oldest;
}

/* Ends what `draft` holds, and uses it for the chunk's file. Returns as write_txn_store(). */
static int begin_draft(struct write_txn *txn, struct draft *draft, const struct chunk *chunk)
{
	const struct cs_entry *entry = &chunk->entry;
	struct ingest_file file;
	int rc = end_draft(txn, draft);

	if (rc < 0)
		return rc;
	rc = begin_file(txn, &file, entry);
	if (rc != WRITE_TXN_TAKEN)
		return rc;
	*draft = (struct draft){
		.file = file,
		.missing_bytes = entry->size,
		.seen = chunk->transfer.seen,
	};
	rc = cs_id_set_init(&draft->blocks, howmany(entry->size, CHUNK_BLOCK_SIZE));
	return rc < 0 ? rc : WRITE_TXN_TAKEN;
}

/* A chunk may be all of a huge file, so this stops early if the write lock is wanted. */
static int add_blocks(struct write_txn *txn, struct draft *draft, const struct chunk *chunk)
{
	for (uint64_t at = 0; at < chunk->length && !write_txn_is_recalled(txn);
	     at += CHUNK_BLOCK_SIZE) {
		const size_t length = MIN(chunk->length - at, CHUNK_BLOCK_SIZE);
		const uint64_t block = (chunk->offset + at) / CHUNK_BLOCK_SIZE;
		const bool is_new = cs_id_set_assign(&draft->blocks, block, true);
		int rc;

		if (!is_new)
			continue;
		rc = copy_range(txn, &draft->file, chunk, at, length);
		if (rc < 0)
			return rc;
		draft->missing_bytes -= length;
	}
	return 0;
}

static int store_blocks(struct write_txn *txn, const struct chunk *chunk)
{
	struct draft *draft = find_draft(txn, chunk->entry.id);
	int rc;

	/* Blocks of two versions must never end up in one file. */
	if (draft && draft->seen != chunk->transfer.seen)
		return WRITE_TXN_SKIPPED;
	if (!draft) {
		draft = oldest_draft(txn);
		rc = begin_draft(txn, draft, chunk);
		if (rc != WRITE_TXN_TAKEN)
			return rc;
	}
	draft->added_at = clock_now();
	rc = add_blocks(txn, draft, chunk);
	if (rc == 0 && draft->missing_bytes == 0)
		rc = end_draft(txn, draft);
	return rc < 0 ? rc : WRITE_TXN_TAKEN;
}

static bool has_empty_slot(struct write_txn *txn, uint64_t id)
{
	struct cs_slot slot;

	/* A job that reads an old index may miss a file whose segment of slots has been removed. */
	if (cs_slots_map(&txn->rw.slots, id) < 0 || cs_slots_get(&txn->rw.slots, id, &slot) < 0)
		return false;
	return slot.pack == CS_PACK_NONE;
}

int write_txn_store(struct write_txn *txn, const struct chunk *chunk)
{
	if (!has_empty_slot(txn, chunk->entry.id))
		return WRITE_TXN_SKIPPED;
	if (chunk->entry.size < CS_LARGE_MIN)
		return store_small_file(txn, chunk);
	return store_blocks(txn, chunk);
}

bool write_txn_has_drafts(const struct write_txn *txn)
{
	return unwritten_bytes(txn) > 0;
}

bool write_txn_is_recalled(const struct write_txn *txn)
{
	return cs_write_lock_is_recalled(txn->write_lock);
}
