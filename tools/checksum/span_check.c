/* Reads one large file at a time, with many of its spans in flight. */
#include "tools/checksum/span_check.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#include "cachestore/host/base/io.h"
#include "tools/checksum/batch_reader.h"

/* Looking for a file or a span takes this much of the budget, so absent ones are bounded too. */
#define LOOKUP_COST CS_BLOCK_SIZE

static void check_span(const struct batch_range *range, const char *data, void *arg)
{
	struct span_check *check = arg;
	struct cs_disk_span record;

	if (!data || cs_table_get(&check->table, range->offset, &record) < 0 ||
	    cs_table_check(&check->table, &record, data, range->length, range->offset) < 0)
		check->is_damaged = true;
}

/* Returns the cost. A partial file simply lacks any span whose record is not valid. */
static int64_t add_span(struct span_check *check, int fd, uint64_t offset, bool is_partial)
{
	const struct batch_range range = {
		.fd = fd,
		.offset = offset,
		.length = cs_span_length(check->table.size, offset),
	};
	struct cs_disk_span record;

	if (is_partial && cs_table_get(&check->table, offset, &record) < 0)
		return LOOKUP_COST;
	batch_reader_add(check->reader, range);
	return (int64_t)range.length;
}

/* Returns the offset at which to go on, or 0. */
static uint64_t read_spans(struct span_check *check, int fd, uint64_t offset, bool is_partial,
			   int64_t *budget)
{
	if (!check->reader)
		check->reader = batch_reader_open(check->may_use_uring, check_span, check);
	if (!check->reader)
		return 0;
	batch_reader_prepare_fd(check->reader, fd);
	/* At least one span is read, since an offset of 0 would say that the file is done. */
	for (offset -= offset % CS_SPAN_SIZE; offset < check->table.size;) {
		*budget -= add_span(check, fd, offset, is_partial);
		offset += CS_SPAN_SIZE;
		if (*budget <= 0 || check->is_damaged)
			break;
	}
	batch_reader_wait(check->reader);
	return offset < check->table.size && !check->is_damaged ? offset : 0;
}

bool span_check_file(struct span_check *check, struct cs_disk_scrub_place *place, bool is_partial,
		     int64_t *budget)
{
	const char *dir = is_partial ? CS_DIR_PARTIAL : CS_DIR_LARGE;
	const uint64_t start = place->offset;
	struct cs_entry entry = { .id = place->id };
	char path[CS_PATH_MAX];
	const int fd = cs_open(cs_large_path(path, check->dataset, dir, entry.id), O_RDONLY);
	int rc;

	*budget -= LOOKUP_COST;
	place->offset = 0;
	if (fd < 0)
		return fd == -EIO;
	/* If the file has been cut short, its table does not open with that size. */
	entry.size = lseek(fd, 0, SEEK_END);
	rc = cs_table_open(&check->table, check->dataset, &entry);
	check->is_damaged = rc == -EBADMSG || rc == -EIO;
	if (rc == 0)
		place->offset = read_spans(check, fd, start, is_partial, budget);
	cs_table_close(&check->table);
	close(fd);
	return check->is_damaged;
}

void span_check_release(struct span_check *check)
{
	if (check->reader)
		batch_reader_close(check->reader);
	check->reader = NULL;
}
