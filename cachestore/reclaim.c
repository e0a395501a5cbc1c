#include "cachestore/reclaim.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/param.h>
#include <unistd.h>

#include "cachestore/format.h"
#include "cachestore/io.h"
#include "cachestore/large.h"
#include "cachestore/pack.h"
#include "cachestore/writer.h"

/* A pack is rewritten once a tenth of it is waste. */
#define WASTE_DIVISOR 10
/* Each refill adds a pack or two, however few files changed. Past this many, small ones merge. */
#define SMALL_PACKS_MAX 16
/* The share of the dataset to copy before removing the originals, which bounds the extra space. */
#define ROUND_DIVISOR 16

struct pack_use {
	uint32_t number, alignment;
	uint64_t size; /* 0 if it is damaged */
	uint64_t live;
	int fd; /* open while its files are being moved, else -1 */
};

struct reclaim {
	const struct cs_index *index;
	struct cs_slots *slots;
	struct cs_survey *survey;
	struct pack_use *packs; /* by number */
	size_t pack_count;
	uint64_t *large_ids; /* in order */
	size_t large_count;
};

/* Makes room for item number `count`, doubling at powers of two. */
static void *grow(void *array, size_t count, size_t size)
{
	return powerof2(count) ? reallocarray(array, MAX(2 * count, 1), size) : array;
}

static int compare_packs(const void *a, const void *b)
{
	uint32_t x = ((const struct pack_use *)a)->number, y = ((const struct pack_use *)b)->number;

	return (x > y) - (x < y);
}

static int compare_ids(const void *a, const void *b)
{
	uint64_t x = *(const uint64_t *)a, y = *(const uint64_t *)b;

	return (x > y) - (x < y);
}

static struct pack_use *find_pack(const struct reclaim *r, uint32_t number)
{
	const struct pack_use key = { .number = number };

	if (r->pack_count == 0)
		return NULL;
	return bsearch(&key, r->packs, r->pack_count, sizeof(key), compare_packs);
}

static int note_pack(const char *name, void *arg)
{
	struct pack_use use = { .number = cs_pack_number_of(name), .fd = -1 }, *packs;
	struct reclaim *r = arg;
	struct cs_pack pack;
	int rc;

	if (use.number == CS_PACK_NONE)
		return 0;
	rc = cs_pack_open(&pack, r->slots->dataset, use.number);
	if (rc == 0) {
		close(pack.fd);
		use.alignment = pack.alignment;
		use.size = pack.size;
	} else if (rc != -EBADMSG) {
		return rc == -ENOENT ? 0 : rc;
	}
	packs = grow(r->packs, r->pack_count, sizeof(use));
	if (!packs)
		return -ENOMEM;
	r->packs = packs;
	packs[r->pack_count++] = use;
	return 0;
}

static int note_packs(struct reclaim *r)
{
	char dir[CS_PATH_MAX];
	int rc = cs_each_name(cs_path(dir, "%s/" CS_DIR_PACKS, r->slots->dataset->dir), note_pack,
			      r);

	if (r->pack_count > 0)
		qsort(r->packs, r->pack_count, sizeof(*r->packs), compare_packs);
	return rc;
}

/* Each returns 1 if the bytes are where the slot says, and 0 if they are not. */

static int note_large(struct reclaim *r, const struct cs_entry *entry)
{
	int fd = cs_large_open(r->slots->dataset, entry, O_CLOEXEC);
	uint64_t *ids;

	if (fd < 0)
		return fd == -ENOENT || fd == -EBADMSG ? 0 : fd;
	close(fd);
	ids = grow(r->large_ids, r->large_count, sizeof(*ids));
	if (!ids)
		return -ENOMEM;
	r->large_ids = ids;
	ids[r->large_count++] = entry->id;
	return 1;
}

static int note_packed(struct reclaim *r, const struct cs_entry *entry, struct cs_slot slot)
{
	struct pack_use *use = find_pack(r, slot.pack);

	if (!use || use->size == 0 || entry->size >= CS_LARGE_MIN ||
	    slot.offset + roundup(entry->size, use->alignment) > use->size)
		return 0;
	use->live += roundup(entry->size, use->alignment);
	return 1;
}

static int survey_file(struct reclaim *r, const struct cs_entry *entry)
{
	int rc = cs_slots_provide(r->slots, entry->id);
	struct cs_slot slot;

	if (rc < 0)
		return rc;
	r->survey->disturbed |= rc > 0;
	cs_slots_get(r->slots, entry->id, &slot);
	if (slot.pack != CS_PACK_NONE) {
		rc = slot.pack == CS_PACK_LARGE ? note_large(r, entry)
						: note_packed(r, entry, slot);
		if (rc != 0)
			return rc;
		cs_slots_swap(r->slots, entry->id, slot, (struct cs_slot){ 0 });
		r->survey->lost_files++;
	}
	r->survey->missing_files++;
	r->survey->missing_bytes += entry->size;
	return 0;
}

static int survey_files(struct reclaim *r)
{
	struct cs_scan scan;
	int rc;

	for (rc = cs_scan_all(&scan, r->index); rc > 0; rc = cs_scan_next(&scan))
		if (cs_entry_has_bytes(&scan.entry) && (rc = survey_file(r, &scan.entry)) < 0)
			break;
	if (r->large_count > 0)
		qsort(r->large_ids, r->large_count, sizeof(*r->large_ids), compare_ids);
	return rc;
}

static bool large_is_wanted(uint64_t id, void *arg)
{
	const struct reclaim *r = arg;

	return r->large_count > 0 &&
	       bsearch(&id, r->large_ids, r->large_count, sizeof(id), compare_ids);
}

static int remove_pack(struct reclaim *r, struct pack_use *use)
{
	r->survey->disturbed = true;
	use->live = 0;
	return cs_pack_remove(r->slots->dataset, use->number);
}

/* Needs no free space, so it goes first. */
static int remove_unused(struct reclaim *r)
{
	/* A killed fill may have moved files and not synced their slots. */
	int rc = cs_slots_sync(r->slots);

	if (rc == 0)
		rc = cs_slots_prune(r->slots);
	for (size_t i = 0; rc == 0 && i < r->pack_count; i++)
		if (r->packs[i].live == 0)
			rc = remove_pack(r, &r->packs[i]);
	if (rc == 0)
		rc = cs_large_prune(r->slots->dataset, large_is_wanted, r);
	r->survey->disturbed |= rc > 0;
	return MIN(rc, 0);
}

/* Copies the files of the open packs to `writer`. */
static int move_files(struct reclaim *r, struct cs_writer *writer, char *buffer)
{
	struct cs_scan scan;
	int rc;

	for (rc = cs_scan_all(&scan, r->index); rc > 0; rc = cs_scan_next(&scan)) {
		const struct cs_entry *entry = &scan.entry;
		const struct pack_use *use;
		struct cs_slot slot;

		if (!cs_entry_has_bytes(entry) || cs_slots_get(r->slots, entry->id, &slot) < 0)
			continue;
		use = find_pack(r, slot.pack);
		if (!use || use->fd < 0)
			continue;
		rc = cs_read_at(use->fd, buffer, entry->size, slot.offset);
		if (rc == 0)
			rc = cs_writer_add(writer, entry->id, slot, buffer, entry->size);
		if (rc < 0)
			return rc;
	}
	if (rc == 0)
		rc = cs_writer_commit(writer);
	return rc < 0 ? rc : cs_slots_sync(r->slots);
}

static bool is_small(const struct pack_use *use, uint64_t pack_size)
{
	return use->live > 0 && use->size < pack_size / 8;
}

static bool is_wasteful(const struct pack_use *use)
{
	return use->live > 0 &&
	       use->size - MIN(use->live, use->size) >
		       use->size / WASTE_DIVISOR +
			       roundup(sizeof(struct cs_disk_pack), use->alignment);
}

/* Opens the next packs to rewrite. Returns how many. */
static int choose_packs(struct reclaim *r, uint64_t pack_size, bool merge_small)
{
	uint64_t budget = MAX(r->index->totals.bytes / ROUND_DIVISOR, pack_size), chosen = 0;
	int count = 0;

	for (size_t i = 0; i < r->pack_count && chosen < budget && count < 64; i++) {
		struct pack_use *use = &r->packs[i];
		struct cs_pack pack;
		int rc;

		if (!is_wasteful(use) && !(merge_small && is_small(use, pack_size)))
			continue;
		rc = cs_pack_open(&pack, r->slots->dataset, use->number);
		if (rc < 0)
			return rc;
		use->fd = pack.fd;
		chosen += use->live;
		count++;
	}
	return count;
}

/* Closes the open packs, and removes them unless `rc` is an error. */
static int retire_packs(struct reclaim *r, int rc)
{
	for (struct pack_use *use = r->packs; use < r->packs + r->pack_count; use++) {
		if (use->fd < 0)
			continue;
		close(use->fd);
		use->fd = -1;
		if (rc == 0)
			rc = remove_pack(r, use);
	}
	return rc;
}

static int compact(struct reclaim *r)
{
	const uint64_t pack_size = cs_writer_pack_size(r->index->totals.bytes);
	char *buffer = malloc(CS_LARGE_MIN);
	struct cs_writer *writer = NULL;
	int rc = buffer ? cs_writer_open(&writer, r->slots, pack_size) : -ENOMEM;
	size_t small = 0;

	for (size_t i = 0; i < r->pack_count; i++)
		small += is_small(&r->packs[i], pack_size);
	while (rc == 0 && (rc = choose_packs(r, pack_size, small > SMALL_PACKS_MAX)) != 0)
		rc = retire_packs(r, rc < 0 ? rc : move_files(r, writer, buffer));
	cs_writer_close(writer);
	free(buffer);
	return rc;
}

/* Counts what is in use afresh, and removes the rest. */
static int sweep(struct reclaim *r)
{
	int rc;

	r->pack_count = r->large_count = 0;
	r->survey->missing_files = r->survey->missing_bytes = 0;
	rc = note_packs(r);
	if (rc == 0)
		rc = survey_files(r);
	return rc < 0 ? rc : remove_unused(r);
}

static int compact_if_room(struct reclaim *r)
{
	int rc = compact(r);

	/* The space that the unfinished copy took may be enough for what is left to fetch. */
	r->survey->cramped = rc == -ENOSPC || rc == -EDQUOT;
	return r->survey->cramped ? sweep(r) : rc;
}

int cs_reclaim(const struct cs_index *index, struct cs_slots *slots, struct cs_survey *out)
{
	struct reclaim r = { .index = index, .slots = slots, .survey = out };
	int rc;

	*out = (struct cs_survey){ 0 };
	rc = sweep(&r);
	if (rc == 0 && r.pack_count > 0)
		rc = compact_if_room(&r);
	free(r.packs);
	free(r.large_ids);
	return rc;
}
