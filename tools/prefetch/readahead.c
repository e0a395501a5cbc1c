#include "tools/prefetch/readahead.h"

#include <fcntl.h>
#include <liburing.h>
#include <stdlib.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "cachestore/host/read/large.h"
#include "cachestore/host/read/pack.h"

#define DEPTH 128
#define BATCH 32
#define OPEN_PACKS 512
/* The kernel cuts a piece of advice to the disk's read-ahead, which is seldom less than this. */
#define ADVICE_MAX (128 << 10)

struct readahead {
	const struct cs_slots *slots;
	bool has_uring;
	struct io_uring uring;
	unsigned busy;
	struct {
		uint32_t number;
		int fd;
	} packs[OPEN_PACKS];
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
}

struct readahead *readahead_open(const struct cs_slots *slots, bool may_use_uring)
{
	struct readahead *warmer = calloc(1, sizeof(*warmer));

	if (!warmer)
		return NULL;
	warmer->slots = slots;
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

/* A read keeps its file, once it has been started. */
static void close_pack(struct readahead *warmer, size_t place)
{
	if (warmer->packs[place].number == CS_PACK_NONE)
		return;
	readahead_flush(warmer);
	close(warmer->packs[place].fd);
	warmer->packs[place].number = CS_PACK_NONE;
}

void readahead_close(struct readahead *warmer)
{
	if (!warmer)
		return;
	settle(warmer, 0);
	for (size_t place = 0; place < OPEN_PACKS; place++)
		close_pack(warmer, place);
	if (warmer->has_uring)
		io_uring_queue_exit(&warmer->uring);
	/* If the ring failed with reads under way, the kernel may still write to the sink. */
	if (warmer->busy == 0)
		free(warmer);
}

void readahead_drop_removed(struct readahead *warmer)
{
	struct stat st;

	for (size_t place = 0; warmer && place < OPEN_PACKS; place++)
		if (warmer->packs[place].number != CS_PACK_NONE &&
		    fstat(warmer->packs[place].fd, &st) == 0 && st.st_nlink == 0)
			close_pack(warmer, place);
}

static int open_pack(struct readahead *warmer, uint32_t number)
{
	const size_t place = number % OPEN_PACKS;
	struct cs_pack pack;

	if (warmer->packs[place].number == number)
		return warmer->packs[place].fd;
	close_pack(warmer, place);
	if (cs_pack_open(&pack, warmer->slots->dataset, number) != 0)
		return -1;
	/* The neighbours of a file are as a rule far from it in the order. */
	posix_fadvise(pack.fd, 0, 0, POSIX_FADV_RANDOM);
	warmer->packs[place].number = number;
	return warmer->packs[place].fd = pack.fd;
}

static void advise(int fd, uint64_t offset, uint64_t size)
{
	for (uint64_t at = 0; at < size; at += ADVICE_MAX)
		posix_fadvise(fd, (off_t)(offset + at), (off_t)MIN(size - at, ADVICE_MAX),
			      POSIX_FADV_WILLNEED);
}

static void add_packed(struct readahead *warmer, struct cs_slot slot, uint64_t size)
{
	const int fd = open_pack(warmer, slot.pack);

	if (warmer->busy == DEPTH)
		settle(warmer, DEPTH - BATCH);
	if (fd < 0)
		return;
	if (!warmer->has_uring) {
		advise(fd, slot.offset, size);
		return;
	}
	io_uring_prep_read(io_uring_get_sqe(&warmer->uring), fd, warmer->sink,
			   MIN(size, sizeof(warmer->sink)), slot.offset);
	if (++warmer->busy % BATCH == 0)
		readahead_flush(warmer);
}

void readahead_add(struct readahead *warmer, const struct cs_entry *entry)
{
	struct cs_slot slot;
	int fd;

	if (!warmer || cs_slots_get(warmer->slots, entry->id, &slot) < 0 ||
	    slot.pack == CS_PACK_NONE)
		return;
	if (slot.pack != CS_PACK_LARGE) {
		add_packed(warmer, slot, entry->size);
	} else if ((fd = cs_large_open(warmer->slots->dataset, entry, O_CLOEXEC)) >= 0) {
		advise(fd, 0, CS_LARGE_MIN);
		close(fd);
	}
}
