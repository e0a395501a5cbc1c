/*
 * Writes fetched small files to packs, on the caller's threads, and commits the packs at intervals
 * on a thread of its own. Large files go to drafts.c.
 *
 * One lock guards the pack writer, and a commit syncs the packs while it holds that lock. So a put
 * of a small file waits for any commit that is under way. A put of a large file does not.
 */
#include "tools/ingest/ingest.h"

#include <stdlib.h>

#include "cachestore/host/base/hash.h"
#include "cachestore/host/read/large.h"
#include "cachestore/space/fill_stats.h"
#include "cachestore/write/pack_writer.h"
#include "cachestore/write/permissions.h"
#include "cachestore/write/slot_update.h"
#include "tools/util/clock.h"

struct amount {
	int64_t files, bytes;
};

struct ingest {
	const struct cs_index *index;
	struct cs_slots *slots;
	struct cs_quota *quota;
	struct cs_id_set shared; /* the files that the group may read */
	double commit_seconds;
	struct drafts *drafts;

	pthread_mutex_t lock; /* guards the rest */
	pthread_cond_t wake_committer;
	struct cs_pack_writer *writer;
	struct cs_running_stats stats;
	struct amount dropped;	 /* by the caller, after they were stored */
	struct amount published; /* the net gain that `stats` has been given */
	bool closing;
	pthread_t committer;
};

/* The caller of this and of update_stats() holds the lock, or has stopped the committer. */
static struct ingest_totals total_stored(const struct ingest *ingest)
{
	struct ingest_totals totals = drafts_totals(ingest->drafts);
	uint64_t files, bytes;

	cs_pack_writer_totals(ingest->writer, &files, &bytes);
	totals.files += files;
	totals.bytes += bytes;
	totals.new_bytes += bytes;
	return totals;
}

static void update_stats(struct ingest *ingest)
{
	const struct ingest_totals stored = total_stored(ingest);
	const struct amount gain = {
		.files = (int64_t)stored.files - ingest->dropped.files,
		.bytes = (int64_t)stored.bytes - ingest->dropped.bytes,
	};

	if (gain.files != ingest->published.files || gain.bytes != ingest->published.bytes)
		cs_running_stats_set(&ingest->stats, gain.files, gain.bytes);
	ingest->published = gain;
}

static void *run_committer(void *arg)
{
	struct ingest *ingest = arg;
	double due = clock_now() + ingest->commit_seconds;

	pthread_mutex_lock(&ingest->lock);
	while (!ingest->closing) {
		clock_wait_until(&ingest->wake_committer, &ingest->lock, due);
		if (clock_now() < due)
			continue;
		/* The writer keeps any error, and gives it to the next put or the last commit. */
		cs_pack_writer_commit(ingest->writer);
		update_stats(ingest);
		due = clock_now() + ingest->commit_seconds;
	}
	pthread_mutex_unlock(&ingest->lock);
	return NULL;
}

static void stop_committer(struct ingest *ingest)
{
	pthread_mutex_lock(&ingest->lock);
	ingest->closing = true;
	pthread_cond_signal(&ingest->wake_committer);
	pthread_mutex_unlock(&ingest->lock);
	pthread_join(ingest->committer, NULL);
}

static void free_ingest(struct ingest *ingest)
{
	drafts_close(ingest->drafts);
	cs_pack_writer_close(ingest->writer);
	cs_id_set_release(&ingest->shared);
	cs_running_stats_close(&ingest->stats, ingest->published.files, ingest->published.bytes);
	free(ingest);
}

static int find_shared(struct ingest *ingest, enum ingest_sharing sharing)
{
	const struct cs_dataset *dataset = ingest->slots->dataset;

	if (sharing == INGEST_SHARE_BY_INDEX)
		return cs_permissions_find(&ingest->shared, dataset, ingest->index);
	if (cs_shared_group(&dataset->definition) == CS_NO_GROUP)
		return 0;
	return cs_id_set_init(&ingest->shared, ingest->index->next_id);
}

int ingest_open(struct ingest **out, const struct cs_index *index, struct cs_slots *slots,
		struct cs_quota *quota, double commit_seconds, enum ingest_sharing sharing)
{
	struct ingest *ingest = malloc(sizeof(*ingest));
	int rc;

	if (!ingest)
		return -ENOMEM;
	*ingest = (struct ingest){
		.index = index,
		.slots = slots,
		.quota = quota,
		.commit_seconds = commit_seconds,
		.lock = PTHREAD_MUTEX_INITIALIZER,
		.wake_committer = PTHREAD_COND_INITIALIZER,
	};
	cs_running_stats_open(&ingest->stats, slots->dataset, index);
	rc = find_shared(ingest, sharing);
	if (rc == 0)
		rc = drafts_open(&ingest->drafts, slots, quota, commit_seconds);
	if (rc == 0)
		rc = cs_pack_writer_open(&ingest->writer, slots, quota->pack_size);
	if (rc == 0) {
		cs_pack_writer_share(ingest->writer, &ingest->shared);
		rc = -pthread_create(&ingest->committer, NULL, run_committer, ingest);
	}
	if (rc < 0) {
		free_ingest(ingest);
		return rc;
	}
	*out = ingest;
	return 0;
}

int ingest_close(struct ingest *ingest, struct ingest_totals *out)
{
	const int large_rc = drafts_wait(ingest->drafts);
	int rc, sync_rc;

	stop_committer(ingest);
	rc = cs_pack_writer_commit(ingest->writer);
	/* What has been stored is worth a sync even after an error. */
	sync_rc = cs_slots_sync(ingest->slots);
	if (rc == 0)
		rc = large_rc;
	if (rc == 0)
		rc = sync_rc;

	*out = total_stored(ingest);
	update_stats(ingest);
	free_ingest(ingest);
	return rc;
}

void ingest_note_path(struct ingest *ingest, uint64_t id, const char *path)
{
	if (!cs_permissions_share_path(ingest->slots->dataset, ingest->index, path, id))
		return;
	pthread_mutex_lock(&ingest->lock);
	cs_id_set_assign(&ingest->shared, id, true);
	pthread_mutex_unlock(&ingest->lock);
}

int ingest_commit(struct ingest *ingest)
{
	int rc;

	pthread_mutex_lock(&ingest->lock);
	rc = cs_pack_writer_commit(ingest->writer);
	pthread_mutex_unlock(&ingest->lock);
	drafts_measure(ingest->drafts);
	return rc;
}

int ingest_end_packs(struct ingest *ingest, uint64_t pack_size)
{
	int rc;

	pthread_mutex_lock(&ingest->lock);
	rc = cs_pack_writer_resize(ingest->writer, pack_size);
	pthread_mutex_unlock(&ingest->lock);
	return rc;
}

void ingest_set_stop(struct ingest *ingest, struct cs_stop stop)
{
	drafts_set_stop(ingest->drafts, stop);
}

bool ingest_is_finishing(struct ingest *ingest)
{
	return drafts_are_finishing(ingest->drafts);
}

int ingest_drop_large(struct ingest *ingest, uint64_t id)
{
	return drafts_drop(ingest->drafts, id);
}

void ingest_note_dropped(struct ingest *ingest, uint64_t files, uint64_t bytes)
{
	pthread_mutex_lock(&ingest->lock);
	ingest->dropped.files += (int64_t)files;
	ingest->dropped.bytes += (int64_t)bytes;
	pthread_mutex_unlock(&ingest->lock);
}

bool ingest_is_writing(struct ingest *ingest, uint32_t pack)
{
	bool writing;

	pthread_mutex_lock(&ingest->lock);
	writing = cs_pack_writer_has_open(ingest->writer, pack);
	pthread_mutex_unlock(&ingest->lock);
	return writing;
}

static int begin_draft(struct ingest *ingest, struct ingest_file *file, uint64_t bytes,
		       bool accepts_less)
{
	const struct draft_request request = {
		.entry = &file->entry,
		.bytes = bytes,
		.accepts_less = accepts_less,
		.shared = cs_id_set_has(&ingest->shared, file->entry.id),
	};

	return drafts_begin(ingest->drafts, &request, &file->draft);
}

int ingest_begin(struct ingest *ingest, struct ingest_file *file, const struct cs_entry *entry)
{
	*file = (struct ingest_file){ .entry = *entry, .pack = CS_PACK_LARGE };
	if (entry->size >= CS_LARGE_MIN)
		return begin_draft(ingest, file, entry->size, false);
	return cs_quota_reserve(ingest->quota, cs_file_cost(entry->size)) ? 0 : INGEST_NO_ROOM;
}

int ingest_begin_part(struct ingest *ingest, struct ingest_file *file, const struct cs_entry *entry,
		      uint64_t bytes)
{
	*file = (struct ingest_file){ .entry = *entry, .pack = CS_PACK_LARGE };
	return begin_draft(ingest, file, bytes, true);
}

int ingest_adopt(struct ingest *ingest, struct cs_table_build *copy, uint64_t cost)
{
	const bool shared = cs_id_set_has(&ingest->shared, copy->entry->id);

	return drafts_adopt(ingest->drafts, copy, cost, shared);
}

int ingest_put(struct ingest *ingest, struct ingest_file *file, uint64_t at, const char *data,
	       size_t length)
{
	const uint64_t id = file->entry.id;
	struct cs_slot uncached = { .pack = CS_PACK_NONE };
	int rc;

	if (file->draft)
		return draft_put(file->draft, at, data, length);
	uncached.checksum = cs_checksum(ingest->slots->dataset->seed, id, at, data, length);
	pthread_mutex_lock(&ingest->lock);
	rc = cs_pack_writer_add(ingest->writer, id, uncached, data, length);
	file->pack = cs_pack_writer_latest_pack(ingest->writer);
	pthread_mutex_unlock(&ingest->lock);
	return rc;
}

int ingest_end(struct ingest *ingest, struct ingest_file *file, bool all_good)
{
	if (file->draft) {
		file->holes = draft_state(file->draft).holes;
		return draft_end(file->draft, all_good);
	}
	if (!all_good)
		cs_quota_release(ingest->quota, (int64_t)cs_file_cost(file->entry.size));
	return 0;
}
