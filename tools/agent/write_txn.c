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
	struct store_file file; /* its id is 0 if this is unused */
	struct cs_ids blocks;
	uint64_t lacking; /* bytes */
	uint64_t version; /* as `seen` in struct order */
	double added_at;
};

struct session {
	int lease;
	struct cs_shelf shelf;
	struct cs_room room;
	struct store *store;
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
		limits.min_free = cs_floor_of(&settings->limits);
	return limits;
}

int session_open(struct session **out, const struct agent_settings *settings)
{
	const int lease = cs_lease_borrow(settings->cache->dir, settings->name);
	struct session *session =
		lease < 0 ? NULL : aligned_alloc(_Alignof(struct session), sizeof(*session));
	struct cs_shelf *shelf;
	int rc;

	if (!session) {
		if (lease >= 0)
			close(lease);
		return lease < 0 ? lease : -ENOMEM;
	}
	memset(session, 0, offsetof(struct session, buffer));
	session->lease = lease;
	session->most_drafts = MIN(descriptors_divide().drafts, DRAFTS_MAX);
	shelf = &session->shelf;
	rc = cs_shelf_open(shelf, settings->cache, settings->name)
		     ?: shelf->dataset.seed == settings->seed ? 0
							      : -ESTALE;
	if (rc < 0) {
		session_close(session);
		return rc;
	}
	cs_room_init(&session->room, &shelf->dataset, &shelf->index,
		     limits_for(settings, &shelf->dataset), lease);
	*out = session;
	return 0;
}

static int end_draft(struct session *session, struct draft *draft)
{
	const int rc = draft->file.entry.id
			       ? store_end(session->store, &draft->file, draft->lacking == 0)
			       : 0;

	cs_ids_release(&draft->blocks);
	*draft = (struct draft){ 0 };
	return rc;
}

/* An error loses only copies of what the source still has. */
void session_close(struct session *session)
{
	uint64_t files, bytes;

	if (!session)
		return;
	for (int i = 0; i < DRAFTS_MAX; i++)
		end_draft(session, &session->drafts[i]);
	if (session->store)
		store_close(session->store, &files, &bytes);
	cs_shelf_close(&session->shelf);
	close(session->lease);
	free(session);
}

static uint64_t unwritten_of(const struct session *session)
{
	uint64_t bytes = 0;

	for (int i = 0; i < DRAFTS_MAX; i++)
		bytes += session->drafts[i].lacking;
	return bytes;
}

static int claim(struct session *session, uint64_t cost)
{
	struct cs_room *room = &session->room;
	const uint64_t unwritten = unwritten_of(session),
		       wanted = unwritten + cost + MIN(room->pack_size, STEP_MAX);
	int rc = session->store ? store_commit(session->store, 0) : 0;

	/* Nothing is evicted for a file that the dataset's own limit would keep out, nor for a
	 * pool's copies. */
	if (rc == 0 && !cs_definition_get(&room->dataset->definition, CS_KEY_MEMBERS, NULL) &&
	    cs_room_measure(room).dataset >= (int64_t)(unwritten + cost))
		budget_evict_others(room, wanted, false);
	if (rc == 0 && (rc = cs_room_claim(room, wanted)) == 0)
		cs_room_give(room, -(int64_t)unwritten);
	if (cs_room_left(room) < (int64_t)cost)
		session->claims_from = clock_now() + CLAIM_SECONDS;
	return rc;
}

/* Returns 1 if the file has been begun, and 0 if it does not fit, though others may. */
static int begin(struct session *session, struct store_file *file, const struct cs_entry *entry)
{
	const uint64_t cost = cs_writer_cost(entry->size);
	int rc = 0;

	if (cs_room_left(&session->room) < (int64_t)cost && clock_now() >= session->claims_from)
		rc = claim(session, cost);
	if (rc == 0 && !session->store)
		rc = store_open(&session->store, &session->shelf.index, &session->shelf.slots,
				&session->room, STORE_PROMPT);
	if (rc == 0)
		rc = store_begin(session->store, file, entry);
	/* A large file's draft is still there while it is being synced. */
	if (rc == -EEXIST ||
	    (rc == STORE_NO_ROOM &&
	     (cs_room_left(&session->room) >= CS_ROOM_SLACK || unwritten_of(session) > 0)))
		return 0;
	return rc ?: 1;
}

static int put(struct session *session, struct store_file *file, const struct piece *piece,
	       uint64_t at, size_t length)
{
	if (pread(piece->fd, session->buffer, length, (off_t)at) != (ssize_t)length)
		return -EIO;
	return store_put(session->store, file, piece->offset + at, session->buffer, length);
}

static int keep_small(struct session *session, const struct piece *piece)
{
	struct store_file file;
	int ended, rc = begin(session, &file, &piece->entry);

	if (rc <= 0)
		return rc;
	rc = put(session, &file, piece, 0, piece->length);
	ended = store_end(session->store, &file, rc == 0);
	return rc ?: ended ?: 1;
}

/* Returns as begin(). */
static int find_draft(struct session *session, const struct piece *piece, struct draft **out)
{
	const struct cs_entry *entry = &piece->entry;
	struct draft *draft = session->drafts;
	struct store_file file;
	int rc;

	for (struct draft *other = draft; other < session->drafts + session->most_drafts; other++) {
		*out = other;
		if (other->file.entry.id == entry->id)
			return other->version == piece->order.seen;
		if (other->added_at < draft->added_at)
			draft = other;
	}
	rc = end_draft(session, draft) ?: begin(session, &file, entry);
	if (rc <= 0)
		return rc;
	*draft = (struct draft){ file, .lacking = entry->size, .version = piece->order.seen };
	*out = draft;
	return cs_ids_init(&draft->blocks, howmany(entry->size, PIECE_BLOCK)) ?: 1;
}

static int keep_blocks(struct session *session, const struct piece *piece)
{
	struct draft *draft;
	int rc = find_draft(session, piece, &draft);

	if (rc <= 0)
		return rc;
	draft->added_at = clock_now();
	for (uint64_t at = 0; at < piece->length && !session_is_recalled(session);
	     at += PIECE_BLOCK) {
		const size_t length = MIN(piece->length - at, PIECE_BLOCK);

		if (!cs_ids_set(&draft->blocks, (piece->offset + at) / PIECE_BLOCK, true))
			continue;
		rc = put(session, &draft->file, piece, at, length);
		if (rc < 0)
			return rc;
		draft->lacking -= length;
	}
	return (draft->lacking == 0 ? end_draft(session, draft) : 0) ?: 1;
}

int session_keep(struct session *session, const struct piece *piece)
{
	struct cs_slots *slots = &session->shelf.slots;
	struct cs_slot slot;

	/* A reader of an old index may ask for an id whose segment has gone. */
	if (cs_slots_map(slots, piece->entry.id) < 0 ||
	    cs_slots_get(slots, piece->entry.id, &slot) < 0 || slot.pack != CS_PACK_NONE)
		return 0;
	return piece->entry.size < CS_LARGE_MIN ? keep_small(session, piece)
						: keep_blocks(session, piece);
}

bool session_has_drafts(const struct session *session)
{
	return unwritten_of(session) > 0;
}

bool session_is_recalled(const struct session *session)
{
	return cs_lease_is_recalled(session->lease);
}
