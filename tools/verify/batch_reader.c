#include "tools/verify/batch_reader.h"

#include <errno.h>
#include <fcntl.h>
#include <liburing.h>
#include <stdlib.h>
#include <sys/param.h>
#include <unistd.h>

#include "tools/source/dir/directory.h"

#define DEPTH 32
#define BLOCK 4096 /* a direct read starts and ends at a multiple of this */

struct request {
	_Alignas(BLOCK) char buffer[BATCH_READER_RANGE_MAX + 2 * BLOCK];
	struct range range;
	bool busy;
};

struct batch_reader {
	struct request requests[DEPTH];
	unsigned busy;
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
	for (int i = 0; i < DEPTH; i++)
		reader->requests[i].busy = false;
	reader->busy = 0;
	reader->done = done;
	reader->arg = arg;
	reader->has_uring = may_use_uring && directory_probe_uring() == 0 &&
			    io_uring_queue_init(DEPTH, &reader->uring, 0) == 0;
	return reader;
}

static size_t lead_of(const struct range *range)
{
	return range->offset % BLOCK;
}

static size_t span_of(const struct range *range)
{
	return roundup(lead_of(range) + range->length, BLOCK);
}

/* Goes on from what the ring has read, which may be short for other reasons than the file's end. */
static void finish(struct batch_reader *reader, struct request *request, size_t got)
{
	const struct range *range = &request->range;
	const size_t lead = lead_of(range), wanted = lead + range->length;

	for (ssize_t n = 1; got < wanted && n > 0; got += MAX(n, 0))
		n = pread(range->fd, request->buffer + got, span_of(range) - got,
			  (off_t)(range->offset - lead + got));
	reader->done(range, got >= wanted ? request->buffer + lead : NULL, reader->arg);
	request->busy = false;
	reader->busy--;
}

/* Waits until no more than `most` are under way. */
static void settle(struct batch_reader *reader, unsigned most)
{
	while (reader->busy > most) {
		struct io_uring_cqe *result;

		/* Whatever makes this fail is a shortage that passes: the ring has been tried. */
		io_uring_submit_and_wait(&reader->uring, reader->busy - most);
		while (io_uring_peek_cqe(&reader->uring, &result) == 0) {
			finish(reader, io_uring_cqe_get_data(result), MAX(result->res, 0));
			io_uring_cqe_seen(&reader->uring, result);
		}
	}
}

static struct request *idle_request(struct batch_reader *reader)
{
	struct request *request = reader->requests;

	if (reader->busy == DEPTH)
		settle(reader, DEPTH / 2);
	while (request->busy)
		request++;
	return request;
}

void batch_reader_prepare_fd(struct batch_reader *reader, int fd)
{
	/* A file system may take the flag, and then refuse reads of that alignment. */
	if (fcntl(fd, F_SETFL, O_DIRECT) == 0 &&
	    pread(fd, idle_request(reader)->buffer, BLOCK, 0) < 0 && errno == EINVAL)
		fcntl(fd, F_SETFL, 0);
}

void batch_reader_add(struct batch_reader *reader, struct range range)
{
	struct request *request = idle_request(reader);
	struct io_uring_sqe *entry = reader->has_uring ? io_uring_get_sqe(&reader->uring) : NULL;

	request->range = range;
	request->busy = true;
	reader->busy++;
	if (!entry) {
		finish(reader, request, 0);
		return;
	}
	io_uring_prep_read(entry, range.fd, request->buffer, span_of(&range),
			   range.offset - lead_of(&range));
	io_uring_sqe_set_data(entry, request);
}

void batch_reader_drain(struct batch_reader *reader)
{
	settle(reader, 0);
}

void batch_reader_close(struct batch_reader *reader)
{
	batch_reader_drain(reader);
	if (reader->has_uring)
		io_uring_queue_exit(&reader->uring);
	free(reader);
}
