/*
 * Takes the inventory of a dataset. It lists the packs, then follows each live file's slot, and
 * adds the file to the totals of the pack that has it.
 */
#include "cachestore/space/liveness.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/param.h>
#include <unistd.h>

#include "cachestore/host/base/format.h"
#include "cachestore/host/read/blocks.h"
#include "cachestore/host/read/pack.h"
#include "cachestore/space/drop.h"
#include "cachestore/write/drive_files.h"
#include "cachestore/write/large_writer.h"
#include "cachestore/write/pack_files.h"
#include "cachestore/write/pack_writer.h"
#include "cachestore/write/permissions.h"
#include "cachestore/write/retired.h"
#include "cachestore/write/slot_update.h"

/* Returns the array with space for one more item, or NULL. It doubles at each power of two. */
static void *grow(void *array, size_t count, size_t size)
{
	if (!powerof2(count))
		return array;
	return reallocarray(array, MAX(2 * count, 1), size);
}

static int compare_numbers(uint64_t a, uint64_t b)
{
	if (a == b)
		return 0;
	return a < b ? -1 : 1;
}

static int compare_packs(const void *a, const void *b)
{
	const struct cs_liveness_pack *x = a, *y = b;

	return compare_numbers(x->number, y->number);
}

static int compare_large(const void *a, const void *b)
{
	const struct cs_liveness_large *x = a, *y = b;

	return compare_numbers(x->id, y->id);
}

struct cs_liveness_pack *cs_liveness_find_pack(const struct cs_liveness *liveness, uint32_t number)
{
	const struct cs_liveness_pack key = { .number = number };

	if (liveness->pack_count == 0)
		return NULL;
	return bsearch(&key, liveness->packs, liveness->pack_count, sizeof(key), compare_packs);
}

struct cs_liveness_large *cs_liveness_find_large(const struct cs_liveness *liveness, uint64_t id)
{
	const struct cs_liveness_large key = { .id = id };

	if (liveness->large_count == 0)
		return NULL;
	return bsearch(&key, liveness->large, liveness->large_count, sizeof(key), compare_large);
}

/* A file whose mode cannot be read counts as exposed, so that it is made private if need be. */
bool cs_liveness_is_exposed(const struct cs_liveness *liveness, int fd)
{
	struct stat st;

	if (!liveness->is_sharing)
		return false;
	return fstat(fd, &st) != 0 || (st.st_mode & (S_IRWXG | S_IRWXO));
}

/* A user in the group cannot open a private pack, and so assumes that it is valid. */
static int guess_pack(struct cs_pack *out, const char *path)
{
	struct stat st;

	if (stat(path, &st) != 0)
		return -errno;
	*out = (struct cs_pack){ .fd = -1, .alignment = CS_OFFSET_UNIT, .size = st.st_size };
	return 0;
}

static int note_pack(const char *path, const char *name, void *arg)
{
	const uint32_t number = cs_pack_number_of(name);
	struct cs_liveness *liveness = arg;
	struct cs_liveness_pack *packs;
	struct cs_pack pack;
	bool exposed;
	int rc;

	if (number == CS_PACK_NONE)
		return 0;
	rc = cs_pack_open_at(&pack, liveness->slots->dataset, number, path);
	if (rc == -EBADMSG && liveness->slots->writable) {
		liveness->inventory.readers_affected = true;
		return cs_drive_remove(path);
	}
	if (rc == -EACCES && !liveness->slots->writable)
		rc = guess_pack(&pack, path);
	if (rc == -ENOENT || rc == -EBADMSG)
		return 0;
	if (rc != 0)
		return rc;
	exposed = cs_liveness_is_exposed(liveness, pack.fd);
	if (pack.fd >= 0)
		close(pack.fd);

	packs = grow(liveness->packs, liveness->pack_count, sizeof(*packs));
	if (!packs)
		return -ENOMEM;
	liveness->packs = packs;
	packs[liveness->pack_count++] = (struct cs_liveness_pack){
		.number = number,
		.alignment = pack.alignment,
		.size = pack.size,
		.exposed = exposed,
		.fd = -1,
	};
	return 0;
}

static int note_pin(struct cs_index *index, void *arg)
{
	struct cs_liveness *liveness = arg;
	struct cs_index *pins = grow(liveness->pins, liveness->pin_count, sizeof(*pins));

	if (!pins) {
		cs_index_close(index);
		return -ENOMEM;
	}
	liveness->pins = pins;
	pins[liveness->pin_count++] = *index;
	return 0;
}

/*
 * Returns whether a file is shared. A pinned index may have the grants of another group, so it can
 * keep a file shared that is exposed already, but never exposes one.
 */
static bool note_sharing(struct cs_liveness *liveness, struct cs_liveness_file file, bool exposed)
{
	const uint64_t id = file.entry->id;

	if (file.pinned && exposed && cs_id_set_has(&liveness->pins_allow, id))
		cs_id_set_assign(&liveness->shared, id, true);
	return cs_id_set_has(&liveness->shared, id);
}

static int add_large(struct cs_liveness *liveness, struct cs_liveness_file file,
		     struct cs_liveness_large found)
{
	struct cs_liveness_large *large =
		grow(liveness->large, liveness->large_count, sizeof(*large));

	if (!large)
		return -ENOMEM;
	liveness->large = large;
	found.id = file.entry->id;
	found.wanted = file.wanted;
	found.pinned = file.pinned;
	found.shared = note_sharing(liveness, file, found.exposed);
	large[liveness->large_count++] = found;
	liveness->inventory.cached_cost += cs_spans_cost(found.size) + CS_FILE_OVERHEAD;
	if (found.lacks_table)
		liveness->inventory.unconverted_bytes += file.entry->size;
	return 1;
}

/* This and note_packed() return 1 if the bytes are where the slot says, and 0 if they are not. */
static int note_large(struct cs_liveness *liveness, struct cs_liveness_file file)
{
	struct cs_liveness_large large;
	const int rc = cs_liveness_examine_complete(liveness, file.entry, &large);

	/* A user in the group cannot open a private file, and so assumes that it is valid. */
	if (rc == -EACCES && !liveness->slots->writable)
		return 1;
	return rc > 0 ? add_large(liveness, file, large) : rc;
}

static int note_packed(struct cs_liveness *liveness, struct cs_liveness_file file,
		       struct cs_slot slot)
{
	struct cs_liveness_pack *pack = cs_liveness_find_pack(liveness, slot.pack);
	uint64_t size;

	if (!pack || file.entry->size >= CS_LARGE_MIN)
		return 0;
	size = roundup(file.entry->size, pack->alignment);
	if (slot.offset + size > pack->size)
		return 0;
	pack->live += size;
	if (file.wanted)
		pack->wanted += size;
	if (note_sharing(liveness, file, pack->exposed))
		pack->shared += size;
	if (file.pinned)
		pack->pinned = true;
	liveness->inventory.cached_cost += cs_file_cost(file.entry->size);
	return 1;
}

/* A damaged segment is replaced if the slots are writable. Either way, its slots read as empty. */
static int read_slot(struct cs_liveness *liveness, uint64_t id, struct cs_slot *slot)
{
	struct cs_slots *slots = liveness->slots;
	const int rc = slots->writable ? cs_slots_ensure(slots, id) : cs_slots_map(slots, id);

	*slot = (struct cs_slot){ .pack = CS_PACK_NONE };
	if (rc == -EBADMSG && !slots->writable)
		return 0;
	if (rc < 0)
		return rc;
	if (rc > 0)
		liveness->inventory.readers_affected = true;
	return cs_slots_get(slots, id, slot);
}

/* Notes any part that is stored of a missing file, and sets what the rest would cost. */
static int note_partial(struct cs_liveness *liveness, struct cs_liveness_file file, uint64_t *cost)
{
	struct cs_liveness_large large;
	int rc;

	*cost = cs_file_cost(file.entry->size);
	if (!cs_id_set_has(&liveness->partial, file.entry->id))
		return 0;
	rc = cs_liveness_examine_partial(liveness, file.entry, &large);
	if (rc <= 0)
		return rc;
	*cost = cs_spans_cost(large.lacking);
	return add_large(liveness, file, large);
}

/* A sparse file needs some room beyond its blocks, since a span is charged before it is read. */
static uint64_t claimed_holes(const struct cs_entry *entry, uint64_t cost)
{
	const uint64_t needed =
		entry->blocks * S_BLKSIZE + CS_LARGE_MIN + cs_table_size(entry->size);

	return cs_large_may_be_sparse(entry) ? cost - MIN(needed, cost) : 0;
}

static void add_missing_cost(struct cs_inventory *inventory, const struct cs_entry *entry,
			     uint64_t cost)
{
	inventory->missing_cost += cost;
	inventory->missing_holes += claimed_holes(entry, cost);
	if (entry->size >= CS_LARGE_MIN)
		cost = MIN(cost, cs_spans_cost(CS_SPAN_SIZE));
	inventory->least_cost = MIN(inventory->least_cost, cost);
}

/* Counts a file whose slot is empty, or names bytes that are not there. */
static int note_missing(struct cs_liveness *liveness, struct cs_liveness_file file,
			struct cs_slot slot)
{
	struct cs_inventory *inventory = &liveness->inventory;
	struct cs_slots *slots = liveness->slots;
	const bool was_cached = !cs_slot_is_empty(slot);
	/* If the bytes may be on a drive that is away, the slot stays, so no fill fetches them. */
	const bool may_be_away = was_cached && slots->dataset->cache->may_lack_drives;
	uint64_t cost;
	const int rc = note_partial(liveness, file, &cost);

	if (rc < 0)
		return rc;
	if (was_cached && !may_be_away && slots->writable) {
		cs_drop_file(slots, file.entry->id, slot.pack);
		inventory->lost_files++;
	}
	if (file.pinned)
		return 0;
	inventory->missing_files++;
	inventory->missing_bytes += file.entry->size;
	if (!may_be_away)
		add_missing_cost(inventory, file.entry, cost);
	return 0;
}

static int note_file(struct cs_liveness *liveness, struct cs_liveness_file file, void *unused)
{
	struct cs_slot slot;
	int found = 0;
	const int rc = read_slot(liveness, file.entry->id, &slot);

	(void)unused;
	if (rc < 0)
		return rc;
	if (slot.pack == CS_PACK_LARGE)
		found = note_large(liveness, file);
	else if (slot.pack != CS_PACK_NONE)
		found = note_packed(liveness, file, slot);
	if (found == 0)
		return note_missing(liveness, file, slot);
	return found < 0 ? found : 0;
}

/* Visits the files of one index. `seen` has those of earlier indexes, if there are any pins. */
static int visit_index(struct cs_liveness *liveness, const struct cs_index *index,
		       struct cs_id_set *seen, cs_liveness_visit_fn *visit, void *arg)
{
	const bool pinned = index != liveness->index;
	struct cs_scan scan;
	int rc;

	for (rc = cs_scan_all(&scan, index); rc > 0; rc = cs_scan_next(&scan)) {
		const uint64_t id = scan.entry.id;
		const struct cs_liveness_file file = {
			.entry = &scan.entry,
			.wanted = pinned || !liveness->keep || cs_id_set_has(liveness->keep, id),
			.pinned = pinned,
		};
		bool is_new;

		if (!cs_entry_has_bytes(&scan.entry))
			continue;
		is_new = cs_id_set_assign(seen, id, true);
		if (pinned && !is_new)
			continue;
		rc = visit(liveness, file, arg);
		if (rc < 0)
			break;
	}
	return rc;
}

int cs_liveness_each(struct cs_liveness *liveness, cs_liveness_visit_fn *visit, void *arg)
{
	struct cs_id_set seen = { 0 };
	int rc = 0;

	if (liveness->pin_count > 0)
		rc = cs_id_set_init(&seen, liveness->index->next_id);
	if (rc == 0)
		rc = visit_index(liveness, liveness->index, &seen, visit, arg);
	for (size_t i = 0; rc == 0 && i < liveness->pin_count; i++)
		rc = visit_index(liveness, &liveness->pins[i], &seen, visit, arg);
	cs_id_set_release(&seen);
	return rc;
}

static void forget_pins(struct cs_liveness *liveness)
{
	while (liveness->pin_count > 0)
		cs_index_close(&liveness->pins[--liveness->pin_count]);
}

static void forget_shared(struct cs_liveness *liveness)
{
	cs_id_set_release(&liveness->shared);
	cs_id_set_release(&liveness->pins_allow);
}

static int find_shared(struct cs_liveness *liveness)
{
	const struct cs_dataset *dataset = liveness->slots->dataset;
	const gid_t group = cs_shared_group(&dataset->definition);
	int rc;

	forget_shared(liveness);
	liveness->is_sharing = liveness->slots->writable && group != CS_NO_GROUP;
	if (!liveness->is_sharing)
		return 0;
	rc = cs_permissions_find(&liveness->shared, dataset, liveness->index);
	if (rc == 0)
		rc = cs_id_set_init(&liveness->pins_allow, liveness->index->next_id);
	for (size_t i = 0; rc == 0 && i < liveness->pin_count; i++)
		rc = cs_permissions_collect(&liveness->pins_allow, &liveness->pins[i],
					    liveness->index, group);
	return rc;
}

int cs_liveness_scan(struct cs_liveness *liveness)
{
	const struct cs_dataset *dataset = liveness->slots->dataset;
	struct cs_inventory *inventory = &liveness->inventory;
	int rc = 0;

	/* The inventory's other fields add up what has happened over all the scans. */
	inventory->missing_files = 0;
	inventory->missing_bytes = 0;
	inventory->missing_cost = 0;
	inventory->missing_holes = 0;
	inventory->cached_cost = 0;
	inventory->least_cost = CS_UNLIMITED;
	inventory->unconverted_bytes = 0;
	liveness->pack_count = 0;
	liveness->large_count = 0;
	forget_pins(liveness);

	if (liveness->slots->writable)
		rc = cs_retired_sweep(dataset, note_pin, liveness);
	inventory->has_pins = liveness->pin_count > 0;
	if (rc == 0)
		rc = cs_liveness_list_partial(liveness);
	if (rc == 0)
		rc = find_shared(liveness);
	if (rc == 0)
		rc = cs_drive_each(dataset, CS_DIR_PACKS, note_pack, liveness);
	if (liveness->pack_count > 0)
		qsort(liveness->packs, liveness->pack_count, sizeof(*liveness->packs),
		      compare_packs);
	if (rc == 0)
		rc = cs_liveness_each(liveness, note_file, NULL);
	if (liveness->large_count > 0)
		qsort(liveness->large, liveness->large_count, sizeof(*liveness->large),
		      compare_large);
	return rc;
}

void cs_liveness_release(struct cs_liveness *liveness)
{
	forget_pins(liveness);
	forget_shared(liveness);
	cs_id_set_release(&liveness->partial);
	free(liveness->pins);
	free(liveness->packs);
	free(liveness->large);
}

int cs_inventory(const struct cs_index *index, struct cs_slots *slots, struct cs_inventory *out)
{
	struct cs_liveness liveness = { .index = index, .slots = slots };
	int rc = cs_liveness_scan(&liveness);

	*out = liveness.inventory;
	cs_liveness_release(&liveness);
	return rc;
}
