/*
 * Writes fetched files to packs and drafts, on the caller's threads, and makes them durable on two
 * threads of its own. The committer commits the packs at intervals. The finisher syncs whole
 * drafts, so that a long sync of a large file does not delay the small ones.
 *
 * One lock guards the pack writer, and a commit syncs the packs while it holds that lock. So a put
 * of a small file waits for any commit that is under way. A put of a large file takes no lock.
 */
#include "tools/ingest/ingest.h"

#include <errno.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "cachestore/host/base/hash.h"
#include "cachestore/host/read/large.h"
#include "cachestore/space/fill_stats.h"
#include "cachestore/write/large_writer.h"
#include "cachestore/write/pack_writer.h"
#include "cachestore/write/permissions.h"
#include "cachestore/write/slot_update.h"
#include "tools/util/clock.h"

/*
 * A file of at least this size bypasses the page cache. A copy there would cost more than it is
 * likely to save the first reader.
 */
#define DIRECT_MIN (64 << 20)
/*
 * If this many drafts wait for the finisher, the caller syncs the next, which slows the fetching.
 */
#define WAITING_DRAFTS_MAX 16

struct ingest_draft {
	struct ingest_draft *next; /* in the finisher's list */
	struct cs_entry entry;
	char tag[CS_TAG_MAX];	   /* the entry's own copy */
	_Atomic uint64_t checksum; /* the sum over the ranges so far */
	int fd;
	int direct_fd; /* opened with O_DIRECT; negative if there is none */
};

struct amount {
	int64_t files, bytes;
};

struct ingest {
	struct cs_slots *slots;
	struct cs_quota *quota;
	struct cs_id_set shared; /* the files that the group may read */
	double commit_seconds;
	_Atomic uint64_t large_files, large_bytes; /* that have been finished */
	atomic_int large_error;			   /* the first of any draft */

	pthread_mutex_t lock; /* guards the rest */
	pthread_cond_t wake_committer, wake_finisher;
	struct cs_pack_writer *writer;
	struct cs_running_stats stats;
	struct amount dropped;	      /* by the caller, after they were stored */
	struct amount published;      /* the net gain that `stats` has been given */
	struct ingest_draft *waiting; /* whole, and not yet synced */
	unsigned waiting_count;
	bool closing;
	pthread_t committer, finisher;
};

static int share_large(const struct ingest *ingest, uint64_t id)
{
	const int rc = cs_large_set_shared(ingest->slots->dataset, id, true);

	/* A fill that follows a job may have dropped the file from its window already. */
	return rc == -ENOENT ? 0 : rc;
}

/* Syncs a whole draft, points the file's slot at it, and frees it. */
static void finish_draft(struct ingest *ingest, struct ingest_draft *draft)
{
	int rc = cs_large_finish(draft->fd, ingest->slots, &draft->entry, draft->checksum);
	int no_error = 0;

	if (rc == 0) {
		ingest->large_files++;
		ingest->large_bytes += draft->entry.size;
		if (cs_id_set_has(&ingest->shared, draft->entry.id))
			rc = share_large(ingest, draft->entry.id);
	}
	atomic_compare_exchange_strong(&ingest->large_error, &no_error, rc);
	free(draft);
}

/* The caller of this and of update_stats() holds the lock, or has stopped the threads. */
static struct amount total_stored(const struct ingest *ingest)
{
	uint64_t files, bytes;

	cs_pack_writer_totals(ingest->writer, &files, &bytes);
	return (struct amount){
		.files = (int64_t)(files + ingest->large_files),
		.bytes = (int64_t)(bytes + ingest->large_bytes),
	};
}

static void update_stats(struct ingest *ingest)
{
	struct amount gain = total_stored(ingest);

	gain.files -= ingest->dropped.files;
	gain.bytes -= ingest->dropped.bytes;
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

static void *run_finisher(void *arg)
{
	struct ingest *ingest = arg;

	pthread_mutex_lock(&ingest->lock);
	while (!ingest->closing || ingest->waiting) {
		struct ingest_draft *draft = ingest->waiting;

		if (!draft) {
			pthread_cond_wait(&ingest->wake_finisher, &ingest->lock);
			continue;
		}
		ingest->waiting = draft->next;
		ingest->waiting_count--;
		pthread_mutex_unlock(&ingest->lock);
		finish_draft(ingest, draft);
		pthread_mutex_lock(&ingest->lock);
	}
	pthread_mutex_unlock(&ingest->lock);
	return NULL;
}

static void stop_thread(struct ingest *ingest, pthread_t thread, pthread_cond_t *wake)
{
	pthread_mutex_lock(&ingest->lock);
	ingest->closing = true;
	pthread_cond_signal(wake);
	pthread_mutex_unlock(&ingest->lock);
	pthread_join(thread, NULL);
}

static int start_threads(struct ingest *ingest)
{
	int rc = -pthread_create(&ingest->committer, NULL, run_committer, ingest);

	if (rc < 0)
		return rc;
	rc = -pthread_create(&ingest->finisher, NULL, run_finisher, ingest);
	if (rc < 0)
		stop_thread(ingest, ingest->committer, &ingest->wake_committer);
	return rc;
}

static void free_ingest(struct ingest *ingest)
{
	cs_pack_writer_close(ingest->writer);
	cs_id_set_release(&ingest->shared);
	cs_running_stats_close(&ingest->stats, ingest->published.files, ingest->published.bytes);
	free(ingest);
}

int ingest_open(struct ingest **out, const struct cs_index *index, struct cs_slots *slots,
		struct cs_quota *quota, double commit_seconds)
{
	struct ingest *ingest = malloc(sizeof(*ingest));
	int rc;

	if (!ingest)
		return -ENOMEM;
	*ingest = (struct ingest){
		.slots = slots,
		.quota = quota,
		.commit_seconds = commit_seconds,
		.lock = PTHREAD_MUTEX_INITIALIZER,
		.wake_committer = PTHREAD_COND_INITIALIZER,
		.wake_finisher = PTHREAD_COND_INITIALIZER,
	};
	cs_running_stats_open(&ingest->stats, slots->dataset, index);
	rc = cs_permissions_find(&ingest->shared, slots->dataset, index);
	if (rc == 0)
		rc = cs_pack_writer_open(&ingest->writer, slots, quota->pack_size);
	if (rc == 0) {
		cs_pack_writer_share(ingest->writer, &ingest->shared);
		rc = start_threads(ingest);
	}
	if (rc < 0) {
		free_ingest(ingest);
		return rc;
	}
	*out = ingest;
	return 0;
}

int ingest_close(struct ingest *ingest, uint64_t *files, uint64_t *bytes)
{
	struct amount stored;
	int rc, sync_rc;

	stop_thread(ingest, ingest->committer, &ingest->wake_committer);
	stop_thread(ingest, ingest->finisher, &ingest->wake_finisher);

	rc = cs_pack_writer_commit(ingest->writer);
	/* What has been stored is worth a sync even after an error. */
	sync_rc = cs_slots_sync(ingest->slots);
	if (rc == 0)
		rc = ingest->large_error;
	if (rc == 0)
		rc = sync_rc;

	stored = total_stored(ingest);
	*files = stored.files;
	*bytes = stored.bytes;
	update_stats(ingest);
	free_ingest(ingest);
	return rc;
}

int ingest_commit(struct ingest *ingest)
{
	int rc;

	pthread_mutex_lock(&ingest->lock);
	rc = cs_pack_writer_commit(ingest->writer);
	pthread_mutex_unlock(&ingest->lock);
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

static int begin_draft(struct ingest *ingest, struct ingest_file *file)
{
	const struct cs_dataset *dataset = ingest->slots->dataset;
	const struct cs_entry *entry = &file->entry;
	const int earlier_error = ingest->large_error;
	struct ingest_draft *draft;
	int fd;

	if (earlier_error < 0)
		return earlier_error;
	fd = cs_large_begin(dataset, entry->id, entry->size);
	if (fd < 0)
		return fd;
	draft = malloc(sizeof(*draft));
	if (!draft) {
		cs_large_discard(fd, dataset, entry->id);
		return -ENOMEM;
	}
	*draft = (struct ingest_draft){ .entry = *entry, .fd = fd, .direct_fd = -1 };
	/* The draft may wait for the finisher after the caller's tag has gone. */
	if (entry->tag_length > 0)
		memcpy(draft->tag, entry->tag, entry->tag_length);
	draft->entry.tag = draft->tag;
	if (entry->size >= DIRECT_MIN)
		draft->direct_fd = cs_large_open_direct(dataset, entry->id, entry->size);
	file->draft = draft;
	return 0;
}

int ingest_begin(struct ingest *ingest, struct ingest_file *file, const struct cs_entry *entry)
{
	const uint64_t cost = cs_file_cost(entry->size);
	int rc;

	*file = (struct ingest_file){ .entry = *entry, .pack = CS_PACK_LARGE };
	if (!cs_quota_reserve(ingest->quota, cost))
		return INGEST_NO_ROOM;
	if (entry->size < CS_LARGE_MIN)
		return 0;
	rc = begin_draft(ingest, file);
	if (rc < 0)
		cs_quota_release(ingest->quota, (int64_t)cost);
	return rc;
}

static int write_range(const struct ingest_draft *draft, uint64_t at, const char *data,
		       size_t length)
{
	const bool is_direct = draft->direct_fd >= 0 && cs_large_is_aligned(data, length, at);

	return cs_large_write(is_direct ? draft->direct_fd : draft->fd, data, length, at);
}

int ingest_put(struct ingest *ingest, struct ingest_file *file, uint64_t at, const char *data,
	       size_t length)
{
	const uint64_t id = file->entry.id;
	const uint64_t checksum = cs_checksum(ingest->slots->dataset->seed, id, at, data, length);
	const struct cs_slot uncached = { .pack = CS_PACK_NONE, .checksum = checksum };
	int rc;

	if (file->draft) {
		file->draft->checksum += checksum;
		return write_range(file->draft, at, data, length);
	}
	pthread_mutex_lock(&ingest->lock);
	rc = cs_pack_writer_add(ingest->writer, id, uncached, data, length);
	file->pack = cs_pack_writer_latest_pack(ingest->writer);
	pthread_mutex_unlock(&ingest->lock);
	return rc;
}

/* Returns false if the finisher has too many drafts already. */
static bool queue_for_finisher(struct ingest *ingest, struct ingest_draft *draft)
{
	bool queued;

	pthread_mutex_lock(&ingest->lock);
	queued = ingest->waiting_count < WAITING_DRAFTS_MAX;
	if (queued) {
		draft->next = ingest->waiting;
		ingest->waiting = draft;
		ingest->waiting_count++;
		pthread_cond_signal(&ingest->wake_finisher);
	}
	pthread_mutex_unlock(&ingest->lock);
	return queued;
}

static void end_draft(struct ingest *ingest, struct ingest_draft *draft, bool whole)
{
	/* The sync of the other descriptor covers what this one wrote. */
	if (draft->direct_fd >= 0)
		close(draft->direct_fd);
	if (!whole) {
		cs_large_discard(draft->fd, ingest->slots->dataset, draft->entry.id);
		free(draft);
		return;
	}
	if (!queue_for_finisher(ingest, draft))
		finish_draft(ingest, draft);
}

int ingest_end(struct ingest *ingest, struct ingest_file *file, bool whole)
{
	if (!whole)
		cs_quota_release(ingest->quota, (int64_t)cs_file_cost(file->entry.size));
	if (file->draft)
		end_draft(ingest, file->draft, whole);
	return ingest->large_error;
}
