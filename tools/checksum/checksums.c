/*
 * Goes through a dataset's index, and reads each cached file in ranges, many at a time. The ranges
 * may finish in any order, because a file's checksum is the sum of the checksums of its spans. A
 * large file is also checked against its table, which is all that a partial one has.
 */
#include "tools/checksum/checksums.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "cachestore/read/file_reader.h"
#include "cachestore/read/index_query.h"
#include "cachestore/space/drop.h"
#include "cachestore/space/fill_stats.h"
#include "cachestore/write/large_files.h"
#include "cachestore/write/pack_writer.h"
#include "cachestore/write/partial.h"
#include "cachestore/write/slot_update.h"
#include "tools/checksum/batch_reader.h"

#define DAMAGE_CUT_SHORT "it is cut short, or the disk cannot read it"
#define DAMAGE_CHECKSUM "its checksum is wrong"
#define DAMAGE_TABLE "its table of checksums is damaged"

/* A file that is being read. */
struct file {
	uint64_t id, size;
	uint64_t position; /* in the index, from which its path is found if it is damaged */
	struct cs_extent extent;
	struct cs_table table; /* of a large file; it is closed if there is none */
	uint64_t checksum;     /* of the ranges that have been read so far */
	unsigned refs; /* one for each range that is being read, and one while ranges are added */
	const char *damage; /* what is wrong with it, or NULL */
};

struct check {
	struct checksums *checksums;
	struct batch_reader *reader;
	struct cs_pack_cache *packs;
	struct cs_id_set bad_segments; /* the last id of each damaged segment of the slots */
	int error; /* the first error from a callback of the reader, which cannot return one */
};

static void record_loss(struct checksums *checksums, uint64_t id, uint64_t size)
{
	bool is_new;

	if (!checksums->lost)
		return;
	is_new = cs_id_set_assign(checksums->lost, id, true);
	if (is_new)
		checksums->lost_cost += cs_file_cost(size);
}

static void tell_caller(const struct checksums *checksums, const char *path, const char *why)
{
	if (checksums->found)
		checksums->found(path, why, checksums->arg);
}

/* A file that has lost only its table is converted anew, which checks its bytes by their slot. */
static int discard(struct checksums *checksums, const struct file *file, struct cs_slot slot)
{
	const struct cs_dataset *dataset = checksums->slots->dataset;

	cs_fill_stats_forget(dataset);
	if (checksums->judges_only_bytes && strcmp(file->damage, DAMAGE_TABLE) == 0)
		return cs_large_remove_from(dataset, CS_DIR_TABLES, file->id);
	cs_slots_swap(checksums->slots, file->id, slot, (struct cs_slot){ 0 });
	return 0;
}

/* Tells the caller of a damaged file, and discards the file if the slots are writable. */
static int handle_damage(struct checksums *checksums, const struct file *file)
{
	char path[PATH_MAX];
	struct cs_entry entry;
	struct cs_slot slot;
	int rc;

	rc = cs_slots_get(checksums->slots, file->id, &slot);
	if (rc < 0)
		return rc;
	rc = cs_index_at(checksums->index, file->position, &entry, path);
	if (rc < 0)
		return rc;
	/* If a writer has moved or evicted the file meanwhile, what we read proves nothing. */
	if (slot.pack != file->extent.slot.pack || slot.offset != file->extent.slot.offset)
		return 0;

	if (checksums->slots->writable)
		rc = discard(checksums, file, slot);
	record_loss(checksums, file->id, file->size);
	tell_caller(checksums, path, file->damage);
	return rc;
}

/* Drops a reference. With the last one, the file is judged and freed. */
static void file_put(struct check *check, struct file *file)
{
	file->refs--;
	if (file->refs > 0)
		return;
	if (!file->damage && file->checksum != file->extent.slot.checksum)
		file->damage = DAMAGE_CHECKSUM;
	if (file->damage && check->error == 0)
		check->error = handle_damage(check->checksums, file);
	check->checksums->progress->files++;
	check->checksums->progress->bytes += file->size;
	cs_reader_close(&file->extent, check->packs);
	cs_table_close(&file->table);
	free(file);
}

static bool is_zeros(const char *data, size_t length)
{
	if (length == 0)
		return true;
	/* The first byte is zero, and each byte equals the next. */
	return *data == 0 && memcmp(data, data + 1, length - 1) == 0;
}

static void check_against_table(struct file *file, const char *data, size_t length, uint64_t offset)
{
	struct cs_disk_span record;

	if (cs_table_get(&file->table, offset, &record) < 0)
		file->damage = DAMAGE_TABLE;
	else if (cs_table_check(&file->table, &record, data, length, offset) < 0)
		file->damage = DAMAGE_CHECKSUM;
}

/* Takes a range from the reader. The end of a file's last range may be padding. */
static void check_range(const struct batch_range *range, const char *data, void *arg)
{
	struct check *check = arg;
	struct file *file = range->owner;
	const uint64_t seed = check->checksums->slots->dataset->seed;
	const uint64_t at = range->offset - file->extent.slot.offset;
	const size_t length = at < file->size ? MIN(range->length, file->size - at) : 0;

	if (!data)
		file->damage = DAMAGE_CUT_SHORT;
	else if (!is_zeros(data + length, range->length - length))
		file->damage = "the padding after it in the cache is not all zeros";
	else
		file->checksum += cs_checksum(seed, file->id, at, data, length);
	if (!file->damage && file->table.fd >= 0)
		check_against_table(file, data, length, at);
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
	const uint32_t alignment = check->checksums->judges_only_bytes ? 1 : extent->alignment;
	const uint64_t length = roundup(file->size, alignment);

	/* The pack cache prepares the descriptor of a pack, but a large file has its own. */
	if (!extent->pack)
		prepare_fd(extent->fd, check);
	for (uint64_t at = 0; !file->damage && at < length; at += BATCH_READER_RANGE_MAX) {
		const struct batch_range range = {
			.fd = cs_extent_fd(extent),
			.offset = extent->slot.offset + at,
			.length = MIN(length - at, BATCH_READER_RANGE_MAX),
			.owner = file,
		};

		file->refs++;
		batch_reader_add(check->reader, range);
	}
}

/* Returns what is wrong with a file that failed to open with `rc`, or NULL if it is not damaged. */
static const char *describe_damage(const struct cs_extent *extent, int rc)
{
	if (extent->slot.pack == CS_PACK_NONE)
		return cs_slot_is_empty(extent->slot) ? NULL : "its slot is damaged";
	if (extent->is_cut_short)
		return DAMAGE_CUT_SHORT;
	if (rc == -ENOENT)
		return "the file that held it is missing";
	if (rc == -EBADMSG || rc == -EPROTO || rc == -EIO)
		return "the file that holds it is damaged";
	return NULL;
}

/* Maps the segment that has a file's slot. Returns 1 if it is valid, 0 if damaged, or an error. */
static int map_segment(struct check *check, uint64_t id)
{
	struct checksums *checksums = check->checksums;
	const uint64_t last = cs_fsck_segment_end(id) - 1;
	int rc;

	if (cs_id_set_has(&check->bad_segments, last))
		return 0;
	if (checksums->fsck)
		rc = cs_fsck_segment(checksums->fsck, checksums->slots, id);
	else
		rc = cs_slots_map(checksums->slots, id) == 0 ? 1 : 0;
	if (rc == 0)
		cs_id_set_assign(&check->bad_segments, last, true);
	return rc;
}

/* A partial file that cannot even be opened is only garbage, which the next fill removes. */
static bool is_partial_damaged(const struct cs_dataset *dataset, const struct cs_entry *entry)
{
	struct cs_partial partial;
	bool is_damaged = false;
	struct stat st;

	if (cs_partial_open(&partial, dataset, entry) == 0) {
		/* Pages in memory would hide damage on the disk. */
		posix_fadvise(partial.fd, 0, 0, POSIX_FADV_DONTNEED);
		is_damaged = cs_spans_verify(&partial.spans, &partial.table, partial.fd,
					     CS_NEVER_STOP) == -EBADMSG;
	}
	/* If a writer has replaced the file meanwhile, the table may have been the new one's. */
	if (is_damaged && fstat(partial.fd, &st) == 0 && st.st_nlink == 0)
		is_damaged = false;
	cs_partial_close(&partial);
	return is_damaged;
}

static int check_partial(struct checksums *checksums, const struct cs_scan *scan)
{
	const struct cs_entry *entry = &scan->entry;
	char path[PATH_MAX];
	struct cs_entry copy;
	int rc;

	if (entry->size < CS_LARGE_MIN || !is_partial_damaged(checksums->slots->dataset, entry))
		return 0;
	rc = cs_index_at(checksums->index, cs_scan_tell(scan), &copy, path);
	if (rc == 0 && checksums->slots->writable)
		rc = cs_drop_large(checksums->slots, entry->id);
	if (rc < 0)
		return rc;
	/* The file was not cached, so a repair has nothing to fetch again. */
	tell_caller(checksums, path, "a checksum of its cached part is wrong");
	return 0;
}

/* A file that has no table at all is one that format 1 stored, and the next fill converts it. */
static void open_table(const struct check *check, struct file *file, const struct cs_entry *entry)
{
	const int rc = cs_table_open(&file->table, check->checksums->slots->dataset, entry);

	if (rc == -EBADMSG || rc == -EIO)
		file->damage = DAMAGE_TABLE;
}

static int check_entry(struct check *check, const struct cs_scan *scan)
{
	const struct cs_entry *entry = &scan->entry;
	const char *damage = NULL;
	struct cs_extent extent;
	struct file *file;
	int rc = map_segment(check, entry->id);

	if (rc == 0)
		record_loss(check->checksums, entry->id, entry->size);
	if (rc <= 0)
		return rc;

	rc = cs_reader_open(&extent, check->packs, check->checksums->slots, entry, O_CLOEXEC,
			    false);
	if (rc < 0) {
		damage = describe_damage(&extent, rc);
		/* -ENODATA means only that the file is not cached, or not all of it. */
		if (!damage)
			return rc == -ENODATA ? check_partial(check->checksums, scan) : rc;
	}
	if (damage && check->checksums->judges_only_bytes) {
		record_loss(check->checksums, entry->id, entry->size);
		return 0;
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
		.table = { .fd = -1 },
		.refs = 1,
		.damage = damage,
	};
	if (!damage && extent.slot.pack == CS_PACK_LARGE)
		open_table(check, file, entry);
	if (!file->damage)
		add_ranges(check, file);
	file_put(check, file);
	return check->error;
}

static int check_all(struct check *check)
{
	const struct checksums *checksums = check->checksums;
	const char *first_path = checksums->first_path ? checksums->first_path : "";
	struct cs_scan scan;
	int rc;

	for (rc = cs_scan_from(&scan, checksums->index, first_path); rc > 0;
	     rc = cs_scan_next(&scan)) {
		const enum checksums_choice choice =
			checksums->choose ? checksums->choose(&scan, checksums->arg)
					  : CHECKSUMS_CHECK;

		if (choice == CHECKSUMS_STOP)
			return 0;
		if (choice == CHECKSUMS_SKIP || !cs_entry_has_bytes(&scan.entry))
			continue;
		rc = check_entry(check, &scan);
		if (rc < 0)
			break;
	}
	return rc;
}

int checksums_check(struct checksums *checksums)
{
	struct check check = { .checksums = checksums };
	int rc = -ENOMEM;

	check.reader = batch_reader_open(checksums->may_use_uring, check_range, &check);
	if (!check.reader)
		return -ENOMEM;
	check.packs = cs_pack_cache_create(CS_PACK_CACHE_MAX, prepare_fd, &check);
	if (check.packs)
		rc = cs_id_set_init(&check.bad_segments,
				    cs_fsck_segment_end(checksums->index->next_id));
	if (rc == 0)
		rc = check_all(&check);
	/* This finishes the files that are still being read, which closes their extents. */
	batch_reader_close(check.reader);
	cs_pack_cache_destroy(check.packs);
	cs_id_set_release(&check.bad_segments);
	return rc < 0 ? rc : check.error;
}
