/* Reads a directory's files through io_uring: a few rings, each with many files in flight. */
#include <fcntl.h>
#include <liburing.h>
#include <stdlib.h>
#include <sys/param.h>
#include <unistd.h>

#include "tools/source/dir/directory.h"
#include "tools/util/clock.h"
#include "tools/util/report.h"
#include "tools/util/threads.h"

#define RINGS_MAX 4

/* Each file takes these steps in turn, and has at most one operation in the ring. */
enum step {
	STEP_OPEN,
	STEP_READ,
	STEP_STAT,
	STEP_CLOSE
};

struct transfer {
	struct fetch *fetch;
	enum step step;
	int fd;
	int result;
	size_t done;
	struct iovec parts[2];
	char excess;
	struct statx attributes;
	struct transfer *next_idle;
};

struct window {
	struct io_uring uring;
	struct directory *directory;
	struct request_queue *feed;
	struct transfer *idle;
	unsigned busy;
	unsigned fellows; /* how many rings there are */
};

struct rings {
	struct directory *directory;
	struct request_queue *feed;
	unsigned count;
};

int directory_probe_uring(void)
{
	static const int needed[] = { IORING_OP_OPENAT, IORING_OP_READ, IORING_OP_READV,
				      IORING_OP_STATX, IORING_OP_CLOSE };
	struct io_uring_probe *probe;
	struct io_uring uring;
	int rc = io_uring_queue_init(1, &uring, 0);

	if (rc < 0)
		return rc;
	probe = io_uring_get_probe_ring(&uring);
	for (size_t i = 0; i < sizeof(needed) / sizeof(*needed); i++)
		if (!probe || !io_uring_opcode_supported(probe, needed[i]))
			rc = -EOPNOTSUPP;
	io_uring_free_probe(probe);
	/* A filter may allow a ring and still refuse its use. */
	if (rc == 0) {
		io_uring_prep_nop(io_uring_get_sqe(&uring));
		rc = io_uring_submit_and_wait(&uring, 1);
	}
	io_uring_queue_exit(&uring);
	return MIN(rc, 0);
}

static void prepare_read(struct io_uring_sqe *sqe, const struct directory *directory,
			 struct transfer *transfer)
{
	const uint64_t at = transfer->fetch->offset + transfer->done;
	struct iovec *parts = transfer->parts;
	const int count = directory_plan_read(directory, transfer->fetch, transfer->done, parts,
					      &transfer->excess);

	if (count > 1)
		io_uring_prep_readv(sqe, transfer->fd, parts, count, at);
	else
		io_uring_prep_read(sqe, transfer->fd, parts->iov_base, parts->iov_len, at);
}

static void queue(struct window *ring, struct transfer *transfer, enum step step)
{
	struct io_uring_sqe *sqe = io_uring_get_sqe(&ring->uring);
	const struct directory *directory = ring->directory;
	const struct fetch *fetch = transfer->fetch;

	transfer->step = step;
	switch (step) {
	case STEP_OPEN:
		io_uring_prep_openat(sqe, directory->root, fetch->path, directory->read_flags, 0);
		break;
	case STEP_READ:
		prepare_read(sqe, directory, transfer);
		break;
	case STEP_STAT:
		io_uring_prep_statx(sqe, transfer->fd, "", AT_EMPTY_PATH, STATX_BASIC_STATS,
				    &transfer->attributes);
		break;
	case STEP_CLOSE:
		io_uring_prep_close(sqe, transfer->fd);
		break;
	}
	/* The kernel first tries an operation in our thread, where a round trip would stall all. */
	if (!directory->local)
		io_uring_sqe_set_flags(sqe, IOSQE_ASYNC);
	io_uring_sqe_set_data(sqe, transfer);
}

static void finish(struct window *ring, struct transfer *transfer, int rc)
{
	ring->feed->give(ring->feed, transfer->fetch, directory_fetch_result(ring->directory, rc));
	transfer->next_idle = ring->idle;
	ring->idle = transfer;
	ring->busy--;
}

static void close_file(struct window *ring, struct transfer *transfer, int rc)
{
	transfer->result = rc;
	queue(ring, transfer, STEP_CLOSE);
}

static int check_attributes(const struct transfer *transfer)
{
	const struct statx *found = &transfer->attributes;
	const struct stat st = {
		.st_mode = found->stx_mode,
		.st_ino = found->stx_ino,
		.st_size = (off_t)found->stx_size,
		.st_mtim = { found->stx_mtime.tv_sec, found->stx_mtime.tv_nsec },
		.st_ctim = { found->stx_ctime.tv_sec, found->stx_ctime.tv_nsec },
	};

	return directory_check_version(transfer->fetch, &st);
}

static void after_read(struct window *ring, struct transfer *transfer, size_t length)
{
	struct fetch *fetch = transfer->fetch;

	transfer->done += length;
	if (length == 0 || transfer->done > fetch->length)
		close_file(ring, transfer, directory_refuse_size(ring->directory, fetch));
	else if (transfer->done < fetch->length)
		queue(ring, transfer, STEP_READ);
	/* The ring hands every statx to a thread, which costs far more than a local fstat. */
	else if (ring->directory->local)
		close_file(ring, transfer, directory_check_read_file(fetch, transfer->fd));
	else
		queue(ring, transfer, STEP_STAT);
}

static void advance(struct window *ring, struct transfer *transfer, int rc)
{
	switch (transfer->step) {
	case STEP_OPEN:
		transfer->fd = rc;
		if (rc < 0)
			finish(ring, transfer, rc);
		else if ((rc = directory_ready_file(transfer->fd)) < 0)
			close_file(ring, transfer, rc);
		else
			queue(ring, transfer, STEP_READ);
		break;
	case STEP_READ:
		if (rc < 0)
			close_file(ring, transfer, rc);
		else
			after_read(ring, transfer, rc);
		break;
	case STEP_STAT:
		close_file(ring, transfer, rc < 0 ? rc : check_attributes(transfer));
		break;
	case STEP_CLOSE:
		finish(ring, transfer, transfer->result);
		break;
	}
}

static void start_transfers(struct window *ring)
{
	struct fetch *fetch;

	while (ring->idle && ring->busy < source_share(ring->feed, ring->fellows) &&
	       (fetch = ring->feed->take(ring->feed, ring->busy == 0))) {
		struct transfer *transfer = ring->idle;

		if (cs_digest_tag_is_on(&fetch->entry)) {
			ring->feed->give(ring->feed, fetch,
					 directory_read(ring->directory, ring->feed, fetch));
			continue;
		}
		ring->idle = transfer->next_idle;
		ring->busy++;
		transfer->fetch = fetch;
		transfer->done = 0;
		queue(ring, transfer, STEP_OPEN);
	}
}

static void turn(struct window *ring)
{
	int rc = io_uring_submit_and_wait(&ring->uring, 1);
	struct io_uring_cqe *cqe;

	if (rc < 0 && !source_error_is_transient(rc)) {
		/* The kernel may still write to our buffers, so there is no going on without it. */
		report_failed(rc, "use io_uring to read", ring->directory->path);
		_exit(EXIT_FAILURE);
	}
	if (rc < 0)
		clock_sleep_until(clock_now() + clock_backoff(0));
	while (io_uring_peek_cqe(&ring->uring, &cqe) == 0) {
		struct transfer *transfer = io_uring_cqe_get_data(cqe);

		rc = cqe->res;
		io_uring_cqe_seen(&ring->uring, cqe);
		advance(ring, transfer, rc);
	}
}

static void *run_ring(void *arg)
{
	struct rings *rings = arg;
	const unsigned depth =
		howmany(rings->directory->tuning.jobs ?: SOURCE_JOBS_MAX, rings->count);
	struct window ring = { .directory = rings->directory,
			       .feed = rings->feed,
			       .fellows = rings->count };
	struct transfer *transfers = calloc(depth, sizeof(*transfers));
	unsigned workers[] = { depth, depth };

	if (!transfers || io_uring_queue_init(depth, &ring.uring, 0) < 0) {
		free(transfers);
		return NULL;
	}
	/* The default is four for each processor. Before Linux 5.15 it has to do. */
	io_uring_register_iowq_max_workers(&ring.uring, workers);
	for (unsigned i = 0; i < depth; i++) {
		transfers[i].next_idle = ring.idle;
		ring.idle = &transfers[i];
	}
	for (start_transfers(&ring); ring.busy > 0; start_transfers(&ring))
		turn(&ring);
	io_uring_queue_exit(&ring.uring);
	free(transfers);
	return NULL;
}

void directory_fetch_uring(struct source *source, struct request_queue *feed)
{
	struct rings rings = { .directory = (struct directory *)source, .feed = feed };
	struct fetch *left;

	/* A ring would hand each statx to a thread anyway. */
	if (feed->describes) {
		directory_fetch_threads(source, feed);
		return;
	}
	/* A measured file is read with blocking calls, which would hold up all of a ring. */
	if (rings.directory->has_digests) {
		source->engine = "threads";
		directory_fetch_threads(source, feed);
		return;
	}
	rings.count = MIN(threads_processors(), RINGS_MAX);
	threads_run(rings.count, run_ring, &rings);

	/* Work is left only if no ring could be made, as under a low limit on locked memory. */
	left = feed->take(feed, true);
	if (left) {
		feed->give(feed, left, directory_read(rings.directory, feed, left));
		source->engine = "threads";
		directory_fetch_threads(source, feed);
	}
}
