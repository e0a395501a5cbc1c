/*
 * Keeps a fixed number of requests, each with its own buffer. A read with O_DIRECT must cover whole
 * blocks, so each range is widened to block boundaries, and the callback gets the part in between.
 */
#include "tools/checksum/batch_reader.h"

#include <errno.h>
#include <fcntl.h>
#include <liburing.h>
#include <stdlib.h>
#include <sys/param.h>
#include <unistd.h>

#include "tools/source/dir/directory.h"

#define QUEUE_DEPTH 32
#define DIRECT_BLOCK 4096 /* the alignment of a direct read's offset, length and buffer */

struct request {
	_Alignas(DIRECT_BLOCK) char buffer[BATCH_READER_RANGE_MAX + 2 * DIRECT_BLOCK];
	struct batch_range range;
	bool busy;
};

struct batch_reader {
	struct request requests[QUEUE_DEPTH];
	unsigned busy_count;
	batch_reader_done_fn *done;
	void *arg;
	bool has_uring;
	struct io_uring uring;
};

struct batch_reader *batch_reader_open(bool may_use_uring, batch_reader_done_fn *done, void *arg)
{
	struct batch_reader *reader = aligned_alloc(_Alignof(struct batch_reader), sizeof(*reader));

	if (!reader)
		return NULL;
	/* The fields are set one by one, so that the large buffers need not be cleared. */
	for (int i = 0; i < QUEUE_DEPTH; i++)
		reader->requests[i].busy = false;
	reader->busy_count = 0;
	reader->done = done;
	reader->arg = arg;
	reader->has_uring = false;
	if (may_use_uring && directory_probe_uring() == 0)
		reader->has_uring = io_uring_queue_init(QUEUE_DEPTH, &reader->uring, 0) == 0;
	return reader;
}

/* Returns how far into its first block the range starts. */
static size_t offset_in_block(const struct batch_range *range)
{
	return range->offset % DIRECT_BLOCK;
}

static uint64_t aligned_offset(const struct batch_range *range)
{
	return range->offset - offset_in_block(range);
}

static size_t aligned_length(const struct batch_range *range)
{
	return roundup(offset_in_block(range) + range->length, DIRECT_BLOCK);
}

/*
 * Reads whatever the request still lacks after its first `filled` bytes, and runs the callback. A
 * read through io_uring may be short, or fail, even though the file has more to give.
 */
static void finish_request(struct batch_reader *reader, struct request *request, size_t filled)
{
	const struct batch_range *range = &request->range;
	const char *data = request->buffer + offset_in_block(range);
	const size_t needed = offset_in_block(range) + range->length;

	while (filled < needed) {
		const ssize_t length =
			pread(range->fd, request->buffer + filled, aligned_length(range) - filled,
			      (off_t)(aligned_offset(range) + filled));

		if (length <= 0) {
			data = NULL;
			break;
		}
		filled += length;
	}
	reader->done(range, data, reader->arg);
	request->busy = false;
	reader->busy_count--;
}

/* Waits until at most `busy_max` requests are still busy. */
static void wait_for_requests(struct batch_reader *reader, unsigned busy_max)
{
	while (reader->busy_count > busy_max) {
		struct io_uring_cqe *result;

		/* io_uring has been probed, so a failure is transient, and the loop retries. */
		io_uring_submit_and_wait(&reader->uring, reader->busy_count - busy_max);
		while (io_uring_peek_cqe(&reader->uring, &result) == 0) {
			finish_request(reader, io_uring_cqe_get_data(result), MAX(result->res, 0));
			io_uring_cqe_seen(&reader->uring, result);
		}
	}
}

static struct request *get_idle_request(struct batch_reader *reader)
{
	struct request *request = reader->requests;

	/* Freeing half of the queue at once lets each system call submit many reads. */
	if (reader->busy_count == QUEUE_DEPTH)
		wait_for_requests(reader, QUEUE_DEPTH / 2);
	while (request->busy)
		request++;
	return request;
}

void batch_reader_prepare_fd(struct batch_reader *reader, int fd)
{
	char *buffer;

	if (fcntl(fd, F_SETFL, O_DIRECT) != 0)
		return;
	/* A file system may accept the flag, and then refuse reads with our alignment. */
	buffer = get_idle_request(reader)->buffer;
	if (pread(fd, buffer, DIRECT_BLOCK, 0) < 0 && errno == EINVAL)
		fcntl(fd, F_SETFL, 0);
}

void batch_reader_add(struct batch_reader *reader, struct batch_range range)
{
	struct request *request = get_idle_request(reader);
	struct io_uring_sqe *entry = reader->has_uring ? io_uring_get_sqe(&reader->uring) : NULL;

	request->range = range;
	request->busy = true;
	reader->busy_count++;
	if (!entry) {
		finish_request(reader, request, 0);
		return;
	}
	io_uring_prep_read(entry, range.fd, request->buffer, aligned_length(&range),
			   aligned_offset(&range));
	io_uring_sqe_set_data(entry, request);
}

void batch_reader_wait(struct batch_reader *reader)
{
	wait_for_requests(reader, 0);
}

void batch_reader_close(struct batch_reader *reader)
{
	batch_reader_wait(reader);
	if (reader->has_uring)
		io_uring_queue_exit(&reader->uring);
	free(reader);
}
