#include "tools/verify/checksums.h"

#include <fcntl.h>
#include <string.h>
#include <sys/param.h>

#include "cachestore/read/file_reader.h"
#include "cachestore/read/index_query.h"
#include "cachestore/space/fill_stats.h"
#include "cachestore/write/pack_writer.h"
#include "cachestore/write/slot_update.h"
#include "tools/verify/batch_reader.h"

#define CUT_SHORT "it is cut short, or the disk cannot read it"

/* A file that is being read. */
struct file {
	uint64_t id, size, position;
	struct cs_extent extent;
	uint64_t sum;
	unsigned refs; /* one for each range, and one while they are being added */
	const char *fault;
};

struct check {
	struct checksums *job;
	struct batch_reader *reader;
	struct cs_id_set bad_segments; /* the last id of each */
	int error;
	struct cs_pack_cache *packs;
};

static void note_loss(struct checksums *job, uint64_t id, uint64_t size)
{
	if (job->lost && cs_id_set_assign(job->lost, id, true))
		job->lost_cost += cs_file_cost(size);
}

static int condemn(struct checksums *job, const struct file *file)
{
	char path[PATH_MAX];
	struct cs_entry entry;
	struct cs_slot now;
	int rc = cs_slots_get(job->slots, file->id, &now)
			 ?: cs_index_at(job->index, file->position, &entry, path);

	/* A writer has moved or evicted it meanwhile. */
	if (rc < 0 || now.pack != file->extent.slot.pack || now.offset != file->extent.slot.offset)
		return rc;
	if (job->slots->writable) {
		cs_fill_stats_forget(job->slots->dataset);
		cs_slots_swap(job->slots, file->id, now, (struct cs_slot){ 0 });
	}
	note_loss(job, file->id, file->size);
	job->found(path, file->fault, job->arg);
	return 0;
}

static void file_put(struct check *check, struct file *file)
{
	if (--file->refs > 0)
		return;
	if (!file->fault && file->sum != file->extent.slot.checksum)
		file->fault = "its checksum is wrong";
	if (file->fault && check->error == 0)
		check->error = condemn(check->job, file);
	check->job->progress->files++;
	check->job->progress->bytes += file->size;
	cs_reader_close(&file->extent, check->packs);
	free(file);
}

static bool is_zeros(const char *data, size_t length)
{
	return length == 0 || (*data == 0 && memcmp(data, data + 1, length - 1) == 0);
}

static void take_range(const struct range *range, const char *data, void *arg)
{
	struct check *check = arg;
	struct file *file = range->owner;
	const uint64_t at = range->offset - file->extent.slot.offset;
	const size_t length = at < file->size ? MIN(range->length, file->size - at) : 0;

	if (!data)
		file->fault = CUT_SHORT;
	else if (!is_zeros(data + length, range->length - length))
		file->fault = "the zeros after it, which mmap shows, are not zeros";
	else
		file->sum +=
			cs_checksum(check->job->slots->dataset->seed, file->id, at, data, length);
	file_put(check, file);
}

static void prepare_fd(int fd, void *arg)
{
	const struct check *check = arg;

	batch_reader_prepare_fd(check->reader, fd);
}

/* Starts to read the file's bytes, and the zeros that follow them in a pack. */
static void add_ranges(struct check *check, struct file *file)
{
	const struct cs_extent *extent = &file->extent;
	const uint64_t length = roundup(file->size, extent->alignment);

	if (!extent->pack)
		prepare_fd(extent->fd, check);
	for (uint64_t at = 0; !file->fault && at < length; at += BATCH_READER_RANGE_MAX) {
		const struct range range = {
			.fd = cs_extent_fd(extent),
			.offset = extent->slot.offset + at,
			.length = MIN(length - at, BATCH_READER_RANGE_MAX),
			.owner = file,
		};

		file->refs++;
		batch_reader_add(check->reader, range);
	}
}

/* Says what is wrong with a file that failed to open with `rc`. NULL: the error is no damage. */
static const char *fault_of(const struct cs_extent *extent, int rc)
{
	/* An empty slot is all zeros. */
	if (extent->slot.pack == CS_PACK_NONE)
		return extent->slot.offset != 0 ? "its slot is damaged" : NULL;
	if (extent->is_cut_short)
		return CUT_SHORT;
	if (rc == -ENOENT)
		return "the file that held it is missing";
	if (rc == -EBADMSG || rc == -EPROTO || rc == -EIO)
		return "the file that holds it is damaged";
	return NULL;
}

/* Maps the segment that has the file's slot. Returns 1, 0 if that is damaged, or an error. */
static int map_segment(struct check *check, uint64_t id)
{
	struct checksums *job = check->job;
	const uint64_t last = cs_fsck_segment_end(id) - 1;
	int rc;

	if (cs_id_set_has(&check->bad_segments, last))
		return 0;
	if (job->audit)
		rc = cs_fsck_segment(job->audit, job->slots, id);
	else
		rc = cs_slots_map(job->slots, id) == 0 ? 1 : 0;
	if (rc == 0)
		cs_id_set_assign(&check->bad_segments, last, true);
	return rc;
}

static int check_entry(struct check *check, const struct cs_scan *scan)
{
	const struct cs_entry *entry = &scan->entry;
	const char *fault = NULL;
	struct cs_extent extent;
	struct file *file;
	int rc = map_segment(check, entry->id);

	if (rc == 0)
		note_loss(check->job, entry->id, entry->size);
	if (rc <= 0)
		return rc;

	rc = cs_reader_open(&extent, check->packs, check->job->slots, entry, O_CLOEXEC, false);
	if (rc < 0) {
		fault = fault_of(&extent, rc);
		if (!fault)
			return rc == -ENODATA ? 0 : rc;
	}
	file = malloc(sizeof(*file));
	if (!file) {
		cs_reader_close(&extent, check->packs);
		return -ENOMEM;
	}
	*file = (struct file){
		.id = entry->id,
		.size = entry->size,
		.position = cs_scan_tell(scan),
		.extent = extent,
		.refs = 1,
		.fault = fault,
	};
	if (!fault)
		add_ranges(check, file);
	file_put(check, file);
	return check->error;
}

static int check_all(struct check *check)
{
	struct cs_scan scan;
	int rc;

	for (rc = cs_scan_all(&scan, check->job->index); rc > 0; rc = cs_scan_next(&scan)) {
		if (!cs_entry_has_bytes(&scan.entry))
			continue;
		rc = check_entry(check, &scan);
		if (rc < 0)
			break;
	}
	return rc;
}

int checksums_check(struct checksums *job)
{
	struct check check = { .job = job };
	int rc = -ENOMEM;

	check.reader = batch_reader_open(job->may_use_uring, take_range, &check);
	if (!check.reader)
		return -ENOMEM;
	check.packs = cs_pack_cache_create(CS_PACK_CACHE_MAX, prepare_fd, &check);
	if (check.packs)
		rc = cs_id_set_init(&check.bad_segments, cs_fsck_segment_end(job->index->next_id));
	if (rc == 0)
		rc = check_all(&check);
	/* This finishes the files that are still being read, which closes their extents. */
	batch_reader_close(check.reader);
	cs_pack_cache_destroy(check.packs);
	cs_id_set_release(&check.bad_segments);
	return rc < 0 ? rc : check.error;
}
