/*
 * Appends small files to packs.
 *
 * Files that cannot be in the same pack go to different lanes, and each lane fills one pack at a
 * time. A file is copied to its lane's buffer, and the buffer is written out in large, aligned
 * blocks. The file is pending until the lane commits. That writes the rest of the buffer, syncs the
 * pack, and only then changes the slots of the pending files.
 */
#include "cachestore/write/pack_writer.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#include "cachestore/host/base/format.h"
#include "cachestore/host/read/blocks.h"
#include "cachestore/host/read/pack.h"
#include "cachestore/util/fs.h"
#include "cachestore/write/pack_files.h"
#include "cachestore/write/slot_update.h"

/*
 * A pack normally has the usual size. A huge dataset gets larger packs, so that it has about
 * PACK_COUNT_HUGE of them. A small one gets smaller packs, so that it has about PACK_COUNT_SMALL,
 * because space is freed, and spread over the drives, a whole pack at a time.
 */
#define PACK_SIZE_MIN (UINT64_C(256) << 10)
#define PACK_SIZE_USUAL (UINT64_C(32) << 20)
#define PACK_SIZE_MAX (UINT64_C(32) << 30)
#define PACK_COUNT_SMALL 16
#define PACK_COUNT_HUGE 256

/* Writes that are aligned to this get the page cache's largest folios, which are read faster. */
#define FLUSH_SIZE (2 << 20)
/* A lane commits once it has this many pending files. */
#define PENDING_MAX 65536

/*
 * Where a page is larger than SMALL_PAGE_SIZE, a file is page-aligned only if it fills this many
 * pages. Its padding and its pack's header waste under two pages, which is then under a tenth.
 */
#define ALIGNED_PAGES_MIN 20
#define SMALL_PAGE_SIZE 4096

static_assert((PACK_SIZE_MAX + CS_LARGE_MIN) / CS_OFFSET_UNIT < UINT32_MAX, "offsets fit a slot");

/* A file that has been added but not committed. The commit changes its slot from `from` to `to`. */
struct pending_file {
	uint64_t id, length;
	struct cs_slot from, to;
};

/*
 * A lane's number is a combination of these flags. Page-aligned files have their own packs, so that
 * a pack has no gaps. So do shared files, because the group can read all of a pack or none of it.
 */
enum {
	LANE_PAGE_ALIGNED = 1 << 0,
	LANE_SHARED = 1 << 1,
	LANE_COUNT = 1 << 2
};

struct lane {
	bool shared;
	uint32_t alignment;
	uint32_t pack_number;
	struct cs_pack pack; /* `size` is what has been written, and `fd` is -1 between packs */
	char *buffer;	     /* the bytes that come after `pack.size` */
	size_t buffered;
	struct pending_file *pending; /* in the order of their offsets */
	size_t pending_count;
};

struct cs_pack_writer {
	struct cs_slots *slots;
	uint64_t pack_size;
	const struct cs_id_set *shared; /* NULL if no file is shared */
	struct lane lanes[LANE_COUNT];
	uint32_t latest_pack;
	uint64_t committed_files, committed_bytes;
	int error; /* the first one */
};

uint64_t cs_pack_writer_pack_size(uint64_t dataset_bytes)
{
	if (dataset_bytes / PACK_COUNT_SMALL < PACK_SIZE_USUAL)
		return MAX(dataset_bytes / PACK_COUNT_SMALL, PACK_SIZE_MIN);
	if (dataset_bytes / PACK_COUNT_HUGE > PACK_SIZE_USUAL)
		return MIN(dataset_bytes / PACK_COUNT_HUGE, PACK_SIZE_MAX);
	return PACK_SIZE_USUAL;
}

/* Returns whether a file should start on a page boundary, where it can be mapped without a copy. */
static bool is_page_aligned(uint64_t length)
{
	const uint64_t page_size = getpagesize();

	if (page_size <= SMALL_PAGE_SIZE)
		return length >= CS_ALIGNED_MIN;
	return length >= ALIGNED_PAGES_MIN * page_size;
}

uint64_t cs_spans_cost(uint64_t length)
{
	const uint64_t page = getpagesize();

	return roundup(length, page) + roundup(cs_table_size(length), page);
}

uint64_t cs_file_cost(uint64_t length)
{
	const uint64_t alignment = is_page_aligned(length) ? getpagesize() : CS_OFFSET_UNIT;

	if (length >= CS_LARGE_MIN)
		return cs_spans_cost(length) + CS_FILE_OVERHEAD;
	return roundup(length, alignment);
}

static void lane_init(struct lane *lane, unsigned flags)
{
	lane->shared = flags & LANE_SHARED;
	lane->alignment = (flags & LANE_PAGE_ALIGNED) ? getpagesize() : CS_OFFSET_UNIT;
	lane->pack.fd = -1;
}

/* A lane gets its memory with its first file, since most writers never use some of the lanes. */
static int lane_allocate(struct lane *lane)
{
	/* A file is added to less than FLUSH_SIZE bytes, and pads to at most CS_LARGE_MIN. */
	lane->buffer = malloc(FLUSH_SIZE + CS_LARGE_MIN);
	lane->pending = malloc(PENDING_MAX * sizeof(*lane->pending));
	return lane->buffer && lane->pending ? 0 : -ENOMEM;
}

/* Returns the offset in the pack at which the lane's next file will start. */
static uint64_t lane_end(const struct lane *lane)
{
	return lane->pack.size + lane->buffered;
}

int cs_pack_writer_open(struct cs_pack_writer **out, struct cs_slots *slots, uint64_t pack_size)
{
	struct cs_pack_writer *writer = calloc(1, sizeof(*writer));

	if (!writer)
		return -ENOMEM;
	writer->slots = slots;
	writer->pack_size = pack_size;
	for (unsigned flags = 0; flags < LANE_COUNT; flags++)
		lane_init(&writer->lanes[flags], flags);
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
	for (int i = 0; i < LANE_COUNT; i++) {
		struct lane *lane = &writer->lanes[i];

		if (lane->pack.fd >= 0)
			close(lane->pack.fd);
		free(lane->buffer);
		free(lane->pending);
	}
	free(writer);
}

/* Writes the buffer up to the offset `end` in the pack. A failure drops the whole buffer. */
static int flush(struct lane *lane, uint64_t end)
{
	const size_t length = end - lane->pack.size;
	int rc;

	if (length == 0)
		return 0;
	rc = cs_append_at(lane->pack.fd, lane->buffer, length, lane->pack.size);
	if (rc != 0) {
		lane->buffered = 0;
		return rc;
	}
	/* This only starts the writeback early. The commit's sync reports any error. */
	sync_file_range(lane->pack.fd, (off_t)lane->pack.size, (off_t)length,
			SYNC_FILE_RANGE_WRITE);
	lane->pack.size = end;
	lane->buffered -= length;
	memmove(lane->buffer, lane->buffer + length, lane->buffered);
	return 0;
}

/*
 * Commits the lane's pending files. The sync must come before the slots change, or a crash could
 * leave a slot that points to bytes which never reached the disk.
 */
static int commit_lane(struct cs_pack_writer *writer, struct lane *lane)
{
	const size_t count = lane->pending_count;
	int rc;

	if (count == 0)
		return 0;
	lane->pending_count = 0;
	/* If this write fails, the files that were written before it are still committed. */
	rc = flush(lane, lane_end(lane));
	/* After a failed sync, any of the pages may be lost, so no slot may point to them. */
	if (fdatasync(lane->pack.fd) != 0)
		return -errno;
	for (size_t i = 0; i < count; i++) {
		const struct pending_file *file = &lane->pending[i];

		/* A failed write has lost this file, and all the later ones. */
		if (file->to.offset + file->length > lane->pack.size)
			break;
		if (!cs_slots_swap(writer->slots, file->id, file->from, file->to))
			continue;
		writer->committed_files++;
		writer->committed_bytes += file->length;
	}
	return rc;
}

static int close_pack(struct cs_pack_writer *writer, struct lane *lane)
{
	int rc = commit_lane(writer, lane);

	if (rc < 0 || lane->pack.fd < 0)
		return rc;
	if (close(lane->pack.fd) != 0)
		rc = -errno;
	lane->pack.fd = -1;
	return rc;
}

static int open_pack(const struct cs_pack_writer *writer, struct lane *lane)
{
	const struct cs_dataset *dataset = writer->slots->dataset;
	int rc = 0;

	if (!lane->buffer)
		rc = lane_allocate(lane);
	if (rc == 0)
		rc = cs_pack_create(&lane->pack, &lane->pack_number, dataset, lane->alignment,
				    writer->pack_size);
	if (rc == 0 && lane->shared)
		rc = cs_pack_set_shared(dataset, lane->pack_number, true);
	return rc;
}

/* Makes the lane ready for one more file: it has an open pack, and space in its buffer and list. */
static int prepare_lane(struct cs_pack_writer *writer, struct lane *lane)
{
	const uint64_t end = lane_end(lane);
	const uint64_t aligned_end = end - end % FLUSH_SIZE;
	int rc = 0;

	if (lane->pack.fd >= 0 && end >= writer->pack_size)
		rc = close_pack(writer, lane);
	else if (lane->pending_count == PENDING_MAX)
		rc = commit_lane(writer, lane);
	else if (aligned_end > lane->pack.size)
		rc = flush(lane, aligned_end);

	if (rc == 0 && lane->pack.fd < 0)
		rc = open_pack(writer, lane);
	return rc;
}

static struct lane *lane_for(struct cs_pack_writer *writer, uint64_t id, size_t length)
{
	unsigned flags = 0;

	if (is_page_aligned(length))
		flags |= LANE_PAGE_ALIGNED;
	if (writer->shared && cs_id_set_has(writer->shared, id))
		flags |= LANE_SHARED;
	return &writer->lanes[flags];
}

/* Copies a file to the lane's buffer, and pads it with zeros to the lane's alignment. */
static void append_padded(struct lane *lane, const void *data, size_t length)
{
	const size_t padded_length = roundup(length, lane->alignment);
	char *start = lane->buffer + lane->buffered;

	memcpy(start, data, length);
	memset(start + length, 0, padded_length - length);
	lane->buffered += padded_length;
}

int cs_pack_writer_add(struct cs_pack_writer *writer, uint64_t id, struct cs_slot from,
		       const void *data, size_t length)
{
	struct lane *lane = lane_for(writer, id, length);

	if (length == 0 || length >= CS_LARGE_MIN)
		return -EINVAL;
	if (writer->error == 0)
		writer->error = prepare_lane(writer, lane);
	if (writer->error < 0)
		return writer->error;
	lane->pending[lane->pending_count++] = (struct pending_file){
		.id = id,
		.length = length,
		.from = from,
		.to.pack = lane->pack_number,
		.to.offset = lane_end(lane),
		.to.checksum = from.checksum,
	};
	append_padded(lane, data, length);
	writer->latest_pack = lane->pack_number;
	return 0;
}

int cs_pack_writer_commit(struct cs_pack_writer *writer)
{
	/* Every lane is committed even after an error, to save as many files as possible. */
	for (int i = 0; i < LANE_COUNT; i++) {
		const int rc = commit_lane(writer, &writer->lanes[i]);

		if (writer->error == 0)
			writer->error = rc;
	}
	return writer->error;
}

int cs_pack_writer_resize(struct cs_pack_writer *writer, uint64_t pack_size)
{
	writer->pack_size = pack_size;
	for (int i = 0; writer->error == 0 && i < LANE_COUNT; i++)
		writer->error = close_pack(writer, &writer->lanes[i]);
	return writer->error;
}

uint32_t cs_pack_writer_latest_pack(const struct cs_pack_writer *writer)
{
	return writer->latest_pack;
}

bool cs_pack_writer_has_open(const struct cs_pack_writer *writer, uint32_t pack)
{
	for (int i = 0; i < LANE_COUNT; i++) {
		const struct lane *lane = &writer->lanes[i];

		if (lane->pack.fd >= 0 && lane->pack_number == pack)
			return true;
	}
	return false;
}

void cs_pack_writer_totals(const struct cs_pack_writer *writer, uint64_t *files, uint64_t *bytes)
{
	*files = writer->committed_files;
	*bytes = writer->committed_bytes;
}
