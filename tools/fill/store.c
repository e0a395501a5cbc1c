#include "tools/fill/store.h"

#include <stdlib.h>

#include "cachestore/hash.h"
#include "cachestore/large.h"
#include "cachestore/writer.h"
#include "tools/util/clock.h"

#define COMMIT_SECONDS 1.0

struct store {
	struct cs_slots *slots;
	_Atomic uint64_t large_files, large_bytes;

	pthread_mutex_t lock; /* guards the rest */
	pthread_cond_t wake;
	struct cs_writer *writer;
	bool closing;
	pthread_t committer;
};

struct store_draft {
	struct cs_entry entry;
	_Atomic uint64_t checksum;
	int fd;
};

/* The writer keeps an error, and gives it to the next put or to the last commit. */
static void *commit_regularly(void *arg)
{
	struct store *store = arg;

	pthread_mutex_lock(&store->lock);
	while (!store->closing) {
		clock_wait_until(&store->wake, &store->lock, clock_now() + COMMIT_SECONDS);
		cs_writer_commit(store->writer);
	}
	pthread_mutex_unlock(&store->lock);
	return NULL;
}

int store_open(struct store **out, struct cs_slots *slots, uint64_t dataset_bytes)
{
	struct store *store = malloc(sizeof(*store));
	int rc;

	if (!store)
		return -ENOMEM;
	*store = (struct store){
		.slots = slots,
		.lock = PTHREAD_MUTEX_INITIALIZER,
		.wake = PTHREAD_COND_INITIALIZER,
	};
	rc = cs_writer_open(&store->writer, slots, cs_writer_pack_size(dataset_bytes));
	if (rc == 0)
		rc = -pthread_create(&store->committer, NULL, commit_regularly, store);
	if (rc < 0) {
		cs_writer_close(store->writer);
		free(store);
		return rc;
	}
	*out = store;
	return 0;
}

int store_close(struct store *store, uint64_t *files, uint64_t *bytes)
{
	int rc, synced;

	pthread_mutex_lock(&store->lock);
	store->closing = true;
	pthread_cond_signal(&store->wake);
	pthread_mutex_unlock(&store->lock);
	pthread_join(store->committer, NULL);

	rc = cs_writer_commit(store->writer);
	synced = cs_slots_sync(store->slots);
	cs_writer_totals(store->writer, files, bytes);
	*files += store->large_files;
	*bytes += store->large_bytes;
	cs_writer_close(store->writer);
	free(store);
	return rc < 0 ? rc : synced;
}

static uint64_t checksum_of(const struct store *store, const struct fetch *fetch)
{
	return cs_checksum(store->slots->dataset->seed, fetch->entry.id, fetch->offset, fetch->data,
			   fetch->length);
}

int store_put(struct store *store, const struct fetch *fetch)
{
	const struct cs_slot slot = { .checksum = checksum_of(store, fetch) };
	int rc;

	pthread_mutex_lock(&store->lock);
	rc = cs_writer_add(store->writer, fetch->entry.id, slot, fetch->data, fetch->length);
	pthread_mutex_unlock(&store->lock);
	return rc;
}

int store_draft_begin(struct store *store, struct store_draft **out, const struct cs_entry *entry)
{
	int fd = cs_large_begin(store->slots->dataset, entry->id);
	struct store_draft *draft;

	if (fd < 0)
		return fd;
	draft = malloc(sizeof(*draft));
	if (!draft) {
		cs_large_discard(fd, store->slots->dataset, entry->id);
		return -ENOMEM;
	}
	*draft = (struct store_draft){ .entry = *entry, .fd = fd };
	*out = draft;
	return 0;
}

int store_draft_put(struct store *store, struct store_draft *draft, const struct fetch *fetch)
{
	draft->checksum += checksum_of(store, fetch);
	return cs_large_write(draft->fd, fetch->data, fetch->length, fetch->offset);
}

int store_draft_end(struct store *store, struct store_draft *draft, bool whole)
{
	int rc = 0;

	if (whole)
		rc = cs_large_finish(draft->fd, store->slots, &draft->entry, draft->checksum);
	else
		cs_large_discard(draft->fd, store->slots->dataset, draft->entry.id);
	if (whole && rc == 0) {
		store->large_files++;
		store->large_bytes += draft->entry.size;
	}
	free(draft);
	return rc;
}
