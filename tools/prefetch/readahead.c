#include "tools/prefetch/readahead.h"

#include <fcntl.h>
#include <liburing.h>
#include <stdlib.h>
#include <sys/param.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "cachestore/host/read/large.h"
#include "cachestore/read/file_reader.h"

#define DEPTH 128
#define BATCH 32
/* The kernel cuts a piece of advice to the disk's read-ahead, which is seldom less than this. */
#define ADVICE_MAX (128 << 10)

struct readahead {
	struct cs_slots *slots;
	bool has_uring;
	struct io_uring uring;
	unsigned busy;
	struct cs_pack_cache *packs;
	/* A queued read names its pack by number, so that stays open until the read has started. */
	struct cs_extent queued[DEPTH];
	unsigned queued_count;
	char sink[CS_LARGE_MIN]; /* every read goes here, and nothing looks at it */
};

/* Starts what is queued, and waits until no more than `most` reads are under way. */
static void settle(struct readahead *warmer, unsigned most)
{
	while (warmer->has_uring &&
	       (warmer->busy > most || io_uring_sq_ready(&warmer->uring) > 0)) {
		const int rc = io_uring_submit_and_wait(&warmer->uring, warmer->busy > most);
		const unsigned done = io_uring_cq_ready(&warmer->uring);

		io_uring_cq_advance(&warmer->uring, done);
		warmer->busy -= done;
		if (rc < 0 && rc != -EINTR) {
			io_uring_queue_exit(&warmer->uring);
			warmer->has_uring = false;
		}
	}
	while (warmer->queued_count > 0)
		cs_reader_close(&warmer->queued[--warmer->queued_count], warmer->packs);
}

/* The neighbours of a file in its pack are as a rule far from it in the order. */
static void prepare_pack(int fd, void *unused)
{
	(void)unused;
	posix_fadvise(fd, 0, 0, POSIX_FADV_RANDOM);
}

struct readahead *readahead_open(struct cs_slots *slots, bool may_use_uring)
{
	struct readahead *warmer = calloc(1, sizeof(*warmer));

	if (!warmer)
		return NULL;
	warmer->slots = slots;
	warmer->packs = cs_pack_cache_create(CS_PACK_CACHE_MAX, prepare_pack, NULL);
	if (!warmer->packs) {
		free(warmer);
		return NULL;
	}
	if (!may_use_uring || io_uring_queue_init(DEPTH, &warmer->uring, 0) != 0)
		return warmer;
	/* A filter may allow a ring and still refuse its use. */
	warmer->has_uring =
		syscall(SYS_io_uring_enter, warmer->uring.ring_fd, 0, 0, 0, NULL, 0) == 0;
	if (!warmer->has_uring)
		io_uring_queue_exit(&warmer->uring);
	return warmer;
}

void readahead_flush(struct readahead *warmer)
{
	if (warmer)
		settle(warmer, DEPTH);
}

void readahead_close(struct readahead *warmer)
{
	if (!warmer)
		return;
	settle(warmer, 0);
	cs_pack_cache_destroy(warmer->packs);
	if (warmer->has_uring)
		io_uring_queue_exit(&warmer->uring);
	/* If the ring failed with reads under way, the kernel may still write to the sink. */
	if (warmer->busy == 0)
		free(warmer);
}

void readahead_drop_removed(struct readahead *warmer)
{
	if (!warmer)
		return;
	readahead_flush(warmer);
	cs_pack_cache_drop_removed(warmer->packs);
}

static void advise(int fd, uint64_t offset, uint64_t size)
{
	for (uint64_t at = 0; at < size; at += ADVICE_MAX)
		posix_fadvise(fd, (off_t)(offset + at), (off_t)MIN(size - at, ADVICE_MAX),
			      POSIX_FADV_WILLNEED);
}

/* Takes over the extent. The ring must have room for another read. */
static void queue_read(struct readahead *warmer, const struct cs_extent *extent, uint64_t length)
{
	io_uring_prep_read(io_uring_get_sqe(&warmer->uring), cs_extent_fd(extent), warmer->sink,
			   length, extent->slot.offset);
	warmer->queued[warmer->queued_count++] = *extent;
	warmer->busy++;
	if (warmer->busy % BATCH == 0)
		readahead_flush(warmer);
}

void readahead_add(struct readahead *warmer, const struct cs_entry *entry)
{
	const uint64_t length = MIN(entry->size, CS_LARGE_MIN);
	struct cs_extent extent;

	if (!warmer)
		return;
	if (cs_reader_open(&extent, warmer->packs, warmer->slots, entry, O_CLOEXEC, false) < 0)
		return;
	if (extent.pack && warmer->busy == DEPTH)
		settle(warmer, DEPTH - BATCH);
	if (extent.pack && warmer->has_uring) {
		queue_read(warmer, &extent, length);
		return;
	}
	advise(cs_extent_fd(&extent), extent.slot.offset, length);
	cs_reader_close(&extent, warmer->packs);
}
