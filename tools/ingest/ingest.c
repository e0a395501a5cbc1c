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

/* From this size on, a copy in memory costs more than it is likely to save the first reader. */
#define DIRECT_MIN (64 << 20)
/* Past this many, whoever ends a draft syncs it, which holds the fetching back. */
#define WAITING_DRAFTS_MAX 16

struct ingest_draft {
	struct ingest_draft *next;
	struct cs_entry entry;
	char tag[CS_TAG_MAX];
	_Atomic uint64_t checksum;
	int fd;
	int direct; /* negative if there is none */
};

struct amount {
	int64_t files, bytes;
};

struct ingest {
	struct cs_slots *slots;
	struct cs_quota *room;
	struct cs_id_set shared; /* the files that the group may read */
	double commit_seconds;
	_Atomic uint64_t large_files, large_bytes;
	atomic_int large_error;

	pthread_mutex_t lock; /* guards the rest */
	pthread_cond_t wake_committer, wake_finisher;
	struct cs_pack_writer *writer;
	struct cs_running_stats tally;
	struct amount lost, tallied;
	struct ingest_draft *waiting; /* whole, and not yet synced */
	unsigned waiting_count;
	bool closing;
	pthread_t committer, finisher;
};

static int share_large(const struct ingest *store, uint64_t id)
{
	const int rc = cs_large_set_shared(store->slots->dataset, id, true);

	/* A fill that follows a job may have recycled the file already. */
	return rc == -ENOENT ? 0 : rc;
}

static void finish_draft(struct ingest *store, struct ingest_draft *draft)
{
	int none = 0, rc = cs_large_finish(draft->fd, store->slots, &draft->entry, draft->checksum);

	if (rc == 0) {
		store->large_files++;
		store->large_bytes += draft->entry.size;
	}
	if (rc == 0 && cs_id_set_has(&store->shared, draft->entry.id))
		rc = share_large(store, draft->entry.id);
	atomic_compare_exchange_strong(&store->large_error, &none, rc);
	free(draft);
}

/* Call these two with the lock. */
static struct amount stored(const struct ingest *store)
{
	uint64_t files, bytes;

	cs_pack_writer_totals(store->writer, &files, &bytes);
	return (struct amount){ (int64_t)(files + store->large_files),
				(int64_t)(bytes + store->large_bytes) };
}

static void update_tally(struct ingest *store)
{
	const struct amount all = stored(store);
	const struct amount gain = { all.files - store->lost.files, all.bytes - store->lost.bytes };

	if (gain.files != store->tallied.files || gain.bytes != store->tallied.bytes)
		cs_running_stats_set(&store->tally, gain.files, gain.bytes);
	store->tallied = gain;
}

/* The writer keeps an error, and gives it to the next put or to the last commit. */
static void *commit_regularly(void *arg)
{
	struct ingest *store = arg;

	pthread_mutex_lock(&store->lock);
	for (double due = clock_now() + store->commit_seconds; !store->closing;) {
		clock_wait_until(&store->wake_committer, &store->lock, due);
		if (clock_now() >= due) {
			cs_pack_writer_commit(store->writer);
			update_tally(store);
			due = clock_now() + store->commit_seconds;
		}
	}
	pthread_mutex_unlock(&store->lock);
	return NULL;
}

/* On a thread of its own, since a job may be waiting for the small files meanwhile. */
static void *finish_drafts(void *arg)
{
	struct ingest *store = arg;

	pthread_mutex_lock(&store->lock);
	while (!store->closing || store->waiting) {
		struct ingest_draft *draft = store->waiting;

		if (!draft) {
			pthread_cond_wait(&store->wake_finisher, &store->lock);
			continue;
		}
		store->waiting = draft->next;
		store->waiting_count--;
		pthread_mutex_unlock(&store->lock);
		finish_draft(store, draft);
		pthread_mutex_lock(&store->lock);
	}
	pthread_mutex_unlock(&store->lock);
	return NULL;
}

static void stop_thread(struct ingest *store, pthread_t thread, pthread_cond_t *wake)
{
	pthread_mutex_lock(&store->lock);
	store->closing = true;
	pthread_cond_signal(wake);
	pthread_mutex_unlock(&store->lock);
	pthread_join(thread, NULL);
}

static int start_threads(struct ingest *store)
{
	int rc = -pthread_create(&store->committer, NULL, commit_regularly, store);

	if (rc == 0 && (rc = -pthread_create(&store->finisher, NULL, finish_drafts, store)) < 0)
		stop_thread(store, store->committer, &store->wake_committer);
	return rc;
}

int ingest_open(struct ingest **out, const struct cs_index *index, struct cs_slots *slots,
		struct cs_quota *room, double commit_seconds)
{
	struct ingest *store = malloc(sizeof(*store));
	int rc;

	if (!store)
		return -ENOMEM;
	*store = (struct ingest){
		.slots = slots,
		.room = room,
		.commit_seconds = commit_seconds,
		.lock = PTHREAD_MUTEX_INITIALIZER,
		.wake_committer = PTHREAD_COND_INITIALIZER,
		.wake_finisher = PTHREAD_COND_INITIALIZER,
	};
	cs_running_stats_open(&store->tally, slots->dataset, index);
	rc = cs_permissions_find(&store->shared, slots->dataset, index);
	rc = rc ?: cs_pack_writer_open(&store->writer, slots, room->pack_size);
	if (rc == 0) {
		cs_pack_writer_share(store->writer, &store->shared);
		rc = start_threads(store);
	}
	if (rc < 0) {
		cs_pack_writer_close(store->writer);
		cs_id_set_release(&store->shared);
		cs_running_stats_close(&store->tally, 0, 0);
		free(store);
		return rc;
	}
	*out = store;
	return 0;
}

int ingest_close(struct ingest *store, uint64_t *files, uint64_t *bytes)
{
	int rc, synced, large;

	stop_thread(store, store->committer, &store->wake_committer);
	stop_thread(store, store->finisher, &store->wake_finisher);

	rc = cs_pack_writer_commit(store->writer);
	synced = cs_slots_sync(store->slots);
	large = store->large_error;
	*files = stored(store).files;
	*bytes = stored(store).bytes;
	update_tally(store);
	cs_pack_writer_close(store->writer);
	cs_id_set_release(&store->shared);
	cs_running_stats_close(&store->tally, store->tallied.files, store->tallied.bytes);
	free(store);
	return rc < 0 ? rc : large ?: synced;
}

int ingest_commit(struct ingest *store, uint64_t pack_size)
{
	int rc;

	pthread_mutex_lock(&store->lock);
	rc = pack_size ? cs_pack_writer_resize(store->writer, pack_size)
		       : cs_pack_writer_commit(store->writer);
	pthread_mutex_unlock(&store->lock);
	return rc;
}

void ingest_note_loss(struct ingest *store, uint64_t files, uint64_t bytes)
{
	pthread_mutex_lock(&store->lock);
	store->lost.files += (int64_t)files;
	store->lost.bytes += (int64_t)bytes;
	pthread_mutex_unlock(&store->lock);
}

bool ingest_is_writing(struct ingest *store, uint32_t pack)
{
	bool writing;

	pthread_mutex_lock(&store->lock);
	writing = cs_pack_writer_has_open(store->writer, pack);
	pthread_mutex_unlock(&store->lock);
	return writing;
}

static int begin_draft(struct ingest *store, struct ingest_file *file)
{
	const struct cs_dataset *dataset = store->slots->dataset;
	const struct cs_entry *entry = &file->entry;
	int fd = store->large_error ?: cs_large_begin(dataset, entry->id, entry->size);
	struct ingest_draft *draft;

	if (fd < 0)
		return fd;
	draft = file->draft = malloc(sizeof(*draft));
	if (!draft) {
		cs_large_discard(fd, dataset, entry->id);
		return -ENOMEM;
	}
	*draft = (struct ingest_draft){ .entry = *entry, .fd = fd, .direct = -1 };
	draft->entry.tag = memcpy(draft->tag, entry->tag ?: "", entry->tag_length);
	if (entry->size >= DIRECT_MIN)
		draft->direct = cs_large_open_direct(dataset, entry->id, entry->size);
	return 0;
}

int ingest_begin(struct ingest *store, struct ingest_file *file, const struct cs_entry *entry)
{
	const uint64_t cost = cs_file_cost(entry->size);
	int rc;

	*file = (struct ingest_file){ *entry, .pack = CS_PACK_LARGE };
	if (!cs_quota_reserve(store->room, cost))
		return INGEST_NO_ROOM;
	rc = entry->size < CS_LARGE_MIN ? 0 : begin_draft(store, file);
	if (rc < 0)
		cs_quota_release(store->room, (int64_t)cost);
	return rc;
}

int ingest_put(struct ingest *store, struct ingest_file *file, uint64_t at, const char *data,
	       size_t length)
{
	const uint64_t id = file->entry.id;
	const struct cs_slot slot = { .checksum = cs_checksum(store->slots->dataset->seed, id, at,
							      data, length) };
	int rc;

	if (file->draft) {
		const bool direct =
			file->draft->direct >= 0 && cs_large_is_aligned(data, length, at);

		file->draft->checksum += slot.checksum;
		return cs_large_write(direct ? file->draft->direct : file->draft->fd, data, length,
				      at);
	}
	pthread_mutex_lock(&store->lock);
	rc = cs_pack_writer_add(store->writer, id, slot, data, length);
	file->pack = cs_pack_writer_latest_pack(store->writer);
	pthread_mutex_unlock(&store->lock);
	return rc;
}

static bool hand_over(struct ingest *store, struct ingest_draft *draft)
{
	bool taken;

	pthread_mutex_lock(&store->lock);
	taken = store->waiting_count < WAITING_DRAFTS_MAX;
	if (taken) {
		draft->next = store->waiting;
		store->waiting = draft;
		store->waiting_count++;
		pthread_cond_signal(&store->wake_finisher);
	}
	pthread_mutex_unlock(&store->lock);
	return taken;
}

int ingest_end(struct ingest *store, struct ingest_file *file, bool whole)
{
	struct ingest_draft *draft = file->draft;

	if (!whole)
		cs_quota_release(store->room, (int64_t)cs_file_cost(file->entry.size));
	/* The sync of the other descriptor covers what this one wrote. */
	if (draft && draft->direct >= 0)
		close(draft->direct);
	if (draft && !whole) {
		cs_large_discard(draft->fd, store->slots->dataset, draft->entry.id);
		free(draft);
	} else if (draft && !hand_over(store, draft)) {
		finish_draft(store, draft);
	}
	return store->large_error;
}
