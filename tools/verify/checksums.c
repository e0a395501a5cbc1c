#include "tools/verify/checksums.h"

#include <fcntl.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#include "cachestore/host/read/large.h"
#include "cachestore/host/read/pack.h"
#include "cachestore/read/index_query.h"
#include "cachestore/space/fill_stats.h"
#include "cachestore/write/pack_writer.h"
#include "cachestore/write/slot_update.h"
#include "tools/verify/batch_reader.h"

#define OPEN_PACKS 512

/* A file that is being read. */
struct file {
	uint64_t id, size, position;
	struct cs_slot slot;
	uint64_t sum;
	unsigned refs; /* one for each range, and one while they are being added */
	int own_fd;    /* of a large file; else -1 */
	const char *fault;
};

struct check {
	struct checksums *job;
	struct batch_reader *reader;
	struct cs_id_set bad_segments; /* the last id of each */
	int error;
	struct {
		uint32_t number;
		struct cs_pack pack;
	} packs[OPEN_PACKS];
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
	if (rc < 0 || now.pack != file->slot.pack || now.offset != file->slot.offset)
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
	if (!file->fault && file->sum != file->slot.checksum)
		file->fault = "its checksum is wrong";
	if (file->fault && check->error == 0)
		check->error = condemn(check->job, file);
	check->job->progress->files++;
	check->job->progress->bytes += file->size;
	if (file->own_fd >= 0)
		close(file->own_fd);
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
	const uint64_t at = range->offset - file->slot.offset;
	const size_t length = at < file->size ? MIN(range->length, file->size - at) : 0;

	if (!data)
		file->fault = "it is cut short, or the disk cannot read it";
	else if (!is_zeros(data + length, range->length - length))
		file->fault = "the zeros after it, which mmap shows, are not zeros";
	else
		file->sum +=
			cs_checksum(check->job->slots->dataset->seed, file->id, at, data, length);
	file_put(check, file);
}

static void close_pack(struct check *check, size_t place)
{
	if (check->packs[place].number == CS_PACK_NONE)
		return;
	batch_reader_drain(check->reader);
	close(check->packs[place].pack.fd);
	check->packs[place].number = CS_PACK_NONE;
}

/* Returns a descriptor that stays the check's. */
static int open_pack(struct check *check, uint32_t number, uint32_t *alignment)
{
	__auto_type place = &check->packs[number % OPEN_PACKS];

	if (place->number != number) {
		int rc;

		close_pack(check, number % OPEN_PACKS);
		rc = cs_pack_open(&place->pack, check->job->slots->dataset, number);
		if (rc < 0)
			return rc;
		batch_reader_ready_file(check->reader, place->pack.fd);
		place->number = number;
	}
	*alignment = place->pack.alignment;
	return place->pack.fd;
}

static int open_large(struct check *check, struct file *file, const struct cs_entry *entry)
{
	file->own_fd = cs_large_open(check->job->slots->dataset, entry, O_CLOEXEC);
	if (file->own_fd >= 0)
		batch_reader_ready_file(check->reader, file->own_fd);
	return file->own_fd;
}

static int read_file(struct check *check, struct file *file, const struct cs_entry *entry)
{
	uint32_t alignment = 1;
	const int fd = file->slot.pack == CS_PACK_LARGE
			       ? open_large(check, file, entry)
			       : open_pack(check, file->slot.pack, &alignment);
	const uint64_t extent = roundup(file->size, alignment);

	if (fd == -ENOENT)
		file->fault = "the file that held it is missing";
	else if (fd == -EBADMSG || fd == -EPROTO || fd == -EIO)
		file->fault = "the file that holds it is damaged";
	else if (fd < 0)
		return fd;
	for (uint64_t at = 0; !file->fault && at < extent; at += BATCH_READER_RANGE_MAX) {
		file->refs++;
		batch_reader_add(check->reader,
				 (struct range){ fd, file->slot.offset + at,
						 MIN(extent - at, BATCH_READER_RANGE_MAX), file });
	}
	return 0;
}

/* Returns 1 with the slot, 0 if its segment is damaged, or an error. */
static int read_slot(struct check *check, uint64_t id, struct cs_slot *slot)
{
	struct checksums *job = check->job;
	const uint64_t last = cs_fsck_segment_end(id) - 1;
	int rc;

	if (cs_id_set_has(&check->bad_segments, last))
		return 0;
	rc = job->audit ? cs_fsck_segment(job->audit, job->slots, id)
			: cs_slots_map(job->slots, id) == 0;
	if (rc == 0)
		cs_id_set_assign(&check->bad_segments, last, true);
	return rc > 0 ? cs_slots_get(job->slots, id, slot) ?: 1 : rc;
}

static int check_entry(struct check *check, const struct cs_scan *scan)
{
	const struct cs_entry *entry = &scan->entry;
	struct cs_slot slot = { 0 };
	struct file *file;
	int rc = read_slot(check, entry->id, &slot);

	if (rc == 0)
		note_loss(check->job, entry->id, entry->size);
	if (rc <= 0 || (slot.pack == CS_PACK_NONE && slot.offset == 0))
		return MIN(rc, 0);
	file = malloc(sizeof(*file));
	if (!file)
		return -ENOMEM;
	*file = (struct file){ entry->id, entry->size, cs_scan_tell(scan),
			       slot,	  .refs = 1,   .own_fd = -1 };
	if (slot.pack == CS_PACK_NONE)
		file->fault = "its slot is damaged";
	else if ((rc = read_file(check, file, entry)) < 0)
		check->error = rc;
	file_put(check, file);
	return check->error;
}

int checksums_check(struct checksums *job)
{
	struct check check = { job, batch_reader_open(job->may_use_uring, take_range, &check) };
	struct cs_scan scan;
	int rc;

	if (!check.reader)
		return -ENOMEM;
	rc = cs_id_set_init(&check.bad_segments, cs_fsck_segment_end(job->index->next_id))
		     ?: cs_scan_all(&scan, job->index);
	while (rc > 0)
		rc = (cs_entry_has_bytes(&scan.entry) ? check_entry(&check, &scan) : 0)
			     ?: cs_scan_next(&scan);
	for (size_t place = 0; place < OPEN_PACKS; place++)
		close_pack(&check, place);
	batch_reader_close(check.reader);
	cs_id_set_release(&check.bad_segments);
	return rc ?: check.error;
}
