#include "cachestore/write/pack_writer.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#include "cachestore/host/base/format.h"
#include "cachestore/host/read/large.h"
#include "cachestore/host/read/pack.h"
#include "cachestore/util/fs.h"
#include "cachestore/write/pack_files.h"
#include "cachestore/write/slot_update.h"

#define PACKS_PER_DATASET 256
#define PACK_SIZE_USUAL (UINT64_C(32) << 20)
/* Space is returned, and spread over drives, by the pack. So even a small dataset has several. */
#define PACKS_AT_LEAST 16
#define PACK_SIZE_MIN (UINT64_C(256) << 10)
#define PACK_SIZE_MAX (UINT64_C(32) << 30)
/* Writes that are aligned like this get the page cache's largest folios, which are read faster. */
#define FLUSH_SIZE (2 << 20)
#define PENDING_MAX 65536
#define SMALL_PAGE 4096
/* A file's padding and its pack's header take under two pages, which is a tenth of this. */
#define ALIGNED_LARGE_PAGES_MIN 20

static_assert((PACK_SIZE_MAX + CS_LARGE_MIN) / CS_OFFSET_UNIT < UINT32_MAX, "offsets fit a slot");

struct pending {
	uint64_t id, length;
	struct cs_slot from, to;
};

/* A lane's number is a sum of these. */
enum {
	LANE_PAGE_ALIGNED = 1,
	LANE_SHARED = 2,
	LANES = 4
};

/*
 * One pack being written. Files of each alignment have their own, so that packs have no gaps. So do
 * shared files, since the group can read all of a pack or none of it.
 */
struct lane {
	bool shared;
	uint32_t alignment;
	uint32_t number;
	struct cs_pack pack; /* `size` is what has been written; `fd` is -1 between packs */
	char *buffer;
	size_t buffered;
	struct pending *pending;
	size_t pending_count;
};

struct cs_pack_writer {
	struct cs_slots *slots;
	uint64_t pack_size;
	const struct cs_id_set *shared; /* or NULL */
	struct lane lanes[LANES];
	uint32_t latest_pack;
	uint64_t files, bytes;
	int error;
};

uint64_t cs_pack_writer_pack_size(uint64_t dataset_bytes)
{
	const uint64_t least =
		MIN(MAX(dataset_bytes / PACKS_AT_LEAST, PACK_SIZE_MIN), PACK_SIZE_USUAL);

	return MIN(MAX(dataset_bytes / PACKS_PER_DATASET, least), PACK_SIZE_MAX);
}

/* A file that starts on a page boundary can be mapped without a copy. */
static bool is_page_aligned(uint64_t length)
{
	const uint64_t page = getpagesize();

	return length >= (page <= SMALL_PAGE ? CS_ALIGNED_MIN : ALIGNED_LARGE_PAGES_MIN * page);
}

static uint32_t alignment_of(uint64_t length)
{
	return is_page_aligned(length) ? getpagesize() : CS_OFFSET_UNIT;
}

uint64_t cs_file_cost(uint64_t length)
{
	return roundup(length, alignment_of(length)) +
	       (length >= CS_LARGE_MIN ? CS_FILE_OVERHEAD : 0);
}

static void lane_init(struct lane *lane, unsigned kind)
{
	lane->shared = kind & LANE_SHARED;
	lane->alignment = kind & LANE_PAGE_ALIGNED ? getpagesize() : CS_OFFSET_UNIT;
	lane->pack.fd = -1;
}

static int lane_allocate(struct lane *lane)
{
	lane->buffer = malloc(FLUSH_SIZE + CS_LARGE_MIN);
	lane->pending = malloc(PENDING_MAX * sizeof(*lane->pending));
	return lane->buffer && lane->pending ? 0 : -ENOMEM;
}

int cs_pack_writer_open(struct cs_pack_writer **out, struct cs_slots *slots, uint64_t pack_size)
{
	struct cs_pack_writer *writer = calloc(1, sizeof(*writer));

	if (!writer)
		return -ENOMEM;
	writer->slots = slots;
	writer->pack_size = pack_size;
	for (unsigned kind = 0; kind < LANES; kind++)
		lane_init(&writer->lanes[kind], kind);
	*out = writer;
	return 0;
}

void cs_pack_writer_share(struct cs_pack_writer *writer, const struct cs_id_set *ids)
{
	writer->shared = ids;
}

void cs_pack_writer_close(struct cs_pack_writer *writer)
{
	if (!writer)
		return;
	for (struct lane *lane = writer->lanes; lane < writer->lanes + LANES; lane++) {
		if (lane->pack.fd >= 0)
			close(lane->pack.fd);
		free(lane->buffer);
		free(lane->pending);
	}
	free(writer);
}

/* Writes what is buffered up to that offset in the pack. */
static int flush(struct lane *lane, uint64_t end)
{
	const size_t length = end - lane->pack.size;
	int rc = cs_append_at(lane->pack.fd, lane->buffer, length, lane->pack.size);

	if (rc == 0 && length > 0) {
		/* Only a head start for the sync, which reports any error. */
		sync_file_range(lane->pack.fd, (off_t)lane->pack.size, (off_t)length,
				SYNC_FILE_RANGE_WRITE);
		lane->pack.size = end;
	}
	lane->buffered = rc == 0 ? lane->buffered - length : 0;
	memmove(lane->buffer, lane->buffer + length, lane->buffered);
	return rc;
}

static int commit_lane(struct cs_pack_writer *writer, struct lane *lane)
{
	size_t count = lane->pending_count;
	int rc;

	if (count == 0)
		return 0;
	lane->pending_count = 0;
	rc = flush(lane, lane->pack.size + lane->buffered);
	/* After a failed sync nothing is known about the pages, so no slot may point at them. */
	if (fdatasync(lane->pack.fd) != 0)
		return -errno;
	for (const struct pending *file = lane->pending; file < lane->pending + count; file++) {
		if (file->to.offset + file->length > lane->pack.size)
			break;
		if (!cs_slots_swap(writer->slots, file->id, file->from, file->to))
			continue;
		writer->files++;
		writer->bytes += file->length;
	}
	return rc;
}

static int close_pack(struct cs_pack_writer *writer, struct lane *lane)
{
	int rc = commit_lane(writer, lane);

	if (rc < 0 || lane->pack.fd < 0)
		return rc;
	rc = close(lane->pack.fd) == 0 ? 0 : -errno;
	lane->pack.fd = -1;
	return rc;
}

static int open_pack(const struct cs_pack_writer *writer, struct lane *lane)
{
	const struct cs_dataset *dataset = writer->slots->dataset;
	int rc = lane->buffer ? 0 : lane_allocate(lane);

	if (rc == 0)
		rc = cs_pack_create(&lane->pack, &lane->number, dataset, lane->alignment,
				    writer->pack_size);
	return rc == 0 && lane->shared ? cs_pack_set_shared(dataset, lane->number, true) : rc;
}

static int make_room(struct cs_pack_writer *writer, struct lane *lane)
{
	const uint64_t end = lane->pack.size + lane->buffered;
	int rc = 0;

	if (lane->pack.fd >= 0 && end >= writer->pack_size)
		rc = close_pack(writer, lane);
	else if (lane->pending_count == PENDING_MAX)
		rc = commit_lane(writer, lane);
	else if (end - end % FLUSH_SIZE > lane->pack.size)
		rc = flush(lane, end - end % FLUSH_SIZE);
	return rc == 0 && lane->pack.fd < 0 ? open_pack(writer, lane) : rc;
}

static struct lane *lane_for(struct cs_pack_writer *writer, uint64_t id, size_t length)
{
	const bool shared = writer->shared && cs_id_set_has(writer->shared, id);

	return &writer->lanes[(is_page_aligned(length) ? LANE_PAGE_ALIGNED : 0) +
			      (shared ? LANE_SHARED : 0)];
}

int cs_pack_writer_add(struct cs_pack_writer *writer, uint64_t id, struct cs_slot from,
		       const void *data, size_t length)
{
	struct lane *lane = lane_for(writer, id, length);
	size_t padded = roundup(length, lane->alignment);

	if (length == 0 || length >= CS_LARGE_MIN)
		return -EINVAL;
	if (writer->error == 0)
		writer->error = make_room(writer, lane);
	if (writer->error < 0)
		return writer->error;
	lane->pending[lane->pending_count++] = (struct pending){
		.id = id,
		.length = length,
		.from = from,
		.to = { lane->number, lane->pack.size + lane->buffered, from.checksum },
	};
	memset(mempcpy(lane->buffer + lane->buffered, data, length), 0, padded - length);
	lane->buffered += padded;
	writer->latest_pack = lane->number;
	return 0;
}

int cs_pack_writer_commit(struct cs_pack_writer *writer)
{
	for (struct lane *lane = writer->lanes; lane < writer->lanes + LANES; lane++) {
		int rc = commit_lane(writer, lane);

		if (writer->error == 0)
			writer->error = rc;
	}
	return writer->error;
}

int cs_pack_writer_resize(struct cs_pack_writer *writer, uint64_t pack_size)
{
	writer->pack_size = pack_size;
	for (struct lane *lane = writer->lanes; !writer->error && lane < writer->lanes + LANES;
	     lane++)
		writer->error = close_pack(writer, lane);
	return writer->error;
}

uint32_t cs_pack_writer_latest_pack(const struct cs_pack_writer *writer)
{
	return writer->latest_pack;
}

bool cs_pack_writer_has_open(const struct cs_pack_writer *writer, uint32_t pack)
{
	for (const struct lane *lane = writer->lanes; lane < writer->lanes + LANES; lane++)
		if (lane->pack.fd >= 0 && lane->number == pack)
			return true;
	return false;
}

void cs_pack_writer_totals(const struct cs_pack_writer *writer, uint64_t *files, uint64_t *bytes)
{
	*files = writer->files;
	*bytes = writer->bytes;
}
