#include "cachestore/space/liveness.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/param.h>
#include <unistd.h>

#include "cachestore/host/base/format.h"
#include "cachestore/host/read/large.h"
#include "cachestore/host/read/pack.h"
#include "cachestore/write/drive_files.h"
#include "cachestore/write/pack_files.h"
#include "cachestore/write/pack_writer.h"
#include "cachestore/write/permissions.h"
#include "cachestore/write/retired.h"
#include "cachestore/write/slot_update.h"

/* Makes room for item number `count`, doubling at powers of two. */
static void *grow(void *array, size_t count, size_t size)
{
	return powerof2(count) ? reallocarray(array, MAX(2 * count, 1), size) : array;
}

static int compare_packs(const void *a, const void *b)
{
	const struct cs_liveness_pack *x = a, *y = b;

	return (x->number > y->number) - (x->number < y->number);
}

static int compare_large(const void *a, const void *b)
{
	const struct cs_liveness_large *x = a, *y = b;

	return (x->id > y->id) - (x->id < y->id);
}

struct cs_liveness_pack *cs_liveness_find_pack(const struct cs_liveness *liveness, uint32_t number)
{
	const struct cs_liveness_pack key = { number };

	return liveness->pack_count ? bsearch(&key, liveness->packs, liveness->pack_count,
					      sizeof(key), compare_packs)
				    : NULL;
}

struct cs_liveness_large *cs_liveness_find_large(const struct cs_liveness *liveness, uint64_t id)
{
	const struct cs_liveness_large key = { id };

	return liveness->large_count ? bsearch(&key, liveness->large, liveness->large_count,
					       sizeof(key), compare_large)
				     : NULL;
}

static bool is_exposed(const struct cs_liveness *liveness, int fd)
{
	struct stat st;

	return liveness->is_sharing && (fstat(fd, &st) != 0 || (st.st_mode & 077));
}

/* A member of the group can only count on a private pack, and takes it to be sound. */
static int guess_pack(struct cs_pack *out, const char *path)
{
	struct stat st;

	if (stat(path, &st) != 0)
		return -errno;
	*out = (struct cs_pack){ -1, CS_OFFSET_UNIT, st.st_size };
	return 0;
}

static int note_pack(const char *path, const char *name, void *arg)
{
	const uint32_t number = cs_pack_number_of(name);
	struct cs_liveness *liveness = arg;
	struct cs_liveness_pack *packs;
	struct cs_pack pack;
	bool exposed;
	int rc = number == CS_PACK_NONE
			 ? -ENOENT
			 : cs_pack_open_at(&pack, liveness->slots->dataset, number, path);

	if (rc == -EBADMSG && liveness->slots->writable) {
		liveness->inventory.readers_affected = true;
		return cs_drive_remove(path);
	}
	if (rc == -EACCES && !liveness->slots->writable)
		rc = guess_pack(&pack, path);
	if (rc != 0)
		return rc == -ENOENT || rc == -EBADMSG ? 0 : rc;
	exposed = is_exposed(liveness, pack.fd);
	if (pack.fd >= 0)
		close(pack.fd);

	packs = grow(liveness->packs, liveness->pack_count, sizeof(*packs));
	if (!packs)
		return -ENOMEM;
	liveness->packs = packs;
	packs[liveness->pack_count++] =
		(struct cs_liveness_pack){ number, pack.alignment, pack.size, .exposed = exposed,
					   .fd = -1 };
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

/* A pinned index may have the grants of another group, so it keeps a file open but opens none. */
static bool note_sharing(struct cs_liveness *liveness, struct cs_liveness_file file, bool exposed)
{
	const uint64_t id = file.entry->id;

	if (file.pinned && exposed && cs_id_set_has(&liveness->pins_allow, id))
		cs_id_set_assign(&liveness->shared, id, true);
	return cs_id_set_has(&liveness->shared, id);
}

/* Each returns 1 if the bytes are where the slot says, and 0 if they are not. */
static int note_large(struct cs_liveness *liveness, struct cs_liveness_file file)
{
	int fd = cs_large_open(liveness->slots->dataset, file.entry, O_CLOEXEC);
	struct cs_liveness_large *large;
	bool exposed;

	/* As with a private pack. */
	if (fd == -EACCES && !liveness->slots->writable)
		return 1;
	if (fd < 0)
		return fd == -ENOENT || fd == -EBADMSG || fd == -EIO ? 0 : fd;
	exposed = is_exposed(liveness, fd);
	close(fd);

	large = grow(liveness->large, liveness->large_count, sizeof(*large));
	if (!large)
		return -ENOMEM;
	liveness->large = large;
	large[liveness->large_count++] = (struct cs_liveness_large){
		.id = file.entry->id,
		.size = file.entry->size,
		.wanted = file.wanted,
		.pinned = file.pinned,
		.shared = note_sharing(liveness, file, exposed),
		.exposed = exposed,
	};
	return 1;
}

static int note_packed(struct cs_liveness *liveness, struct cs_liveness_file file,
		       struct cs_slot slot)
{
	struct cs_liveness_pack *pack = cs_liveness_find_pack(liveness, slot.pack);
	const uint64_t size = pack ? roundup(file.entry->size, pack->alignment) : 0;

	if (!pack || file.entry->size >= CS_LARGE_MIN || slot.offset + size > pack->size)
		return 0;
	pack->live += size;
	pack->wanted += file.wanted ? size : 0;
	pack->shared += note_sharing(liveness, file, pack->exposed) ? size : 0;
	pack->pinned |= file.pinned;
	return 1;
}

static int read_slot(struct cs_liveness *liveness, uint64_t id, struct cs_slot *slot)
{
	struct cs_slots *slots = liveness->slots;
	int rc = slots->writable ? cs_slots_ensure(slots, id) : cs_slots_map(slots, id);

	*slot = (struct cs_slot){ 0 };
	liveness->inventory.readers_affected |= rc > 0;
	if (rc >= 0)
		return cs_slots_get(slots, id, slot);
	return rc == -EBADMSG && !slots->writable ? 0 : rc;
}

static int survey_file(struct cs_liveness *liveness, struct cs_liveness_file file, void *unused)
{
	const struct cs_entry *entry = file.entry;
	struct cs_inventory *inventory = &liveness->inventory;
	struct cs_slot slot;
	int rc = read_slot(liveness, entry->id, &slot);
	bool away;

	(void)unused;
	if (rc == 0 && slot.pack != CS_PACK_NONE)
		rc = slot.pack == CS_PACK_LARGE ? note_large(liveness, file)
						: note_packed(liveness, file, slot);
	if (rc > 0)
		inventory->cached_cost += cs_file_cost(entry->size);
	if (rc != 0)
		return rc;
	/* Bytes that may be on a drive that is away keep their slot, so no fill fetches them. */
	away = slot.pack != CS_PACK_NONE && liveness->slots->dataset->cache->may_lack_drives;
	if (slot.pack != CS_PACK_NONE && !away && liveness->slots->writable) {
		cs_slots_swap(liveness->slots, entry->id, slot, (struct cs_slot){ 0 });
		inventory->lost_files++;
	}
	if (!file.pinned) {
		inventory->missing_files++;
		inventory->missing_bytes += entry->size;
		inventory->missing_cost += away ? 0 : cs_file_cost(entry->size);
	}
	return 0;
}

int cs_liveness_each(struct cs_liveness *liveness,
		     int (*visit)(struct cs_liveness *liveness, struct cs_liveness_file file,
				  void *arg),
		     void *arg)
{
	struct cs_id_set seen = { 0 };
	int rc = liveness->pin_count ? cs_id_set_init(&seen, liveness->index->next_id) : 0;
	struct cs_scan scan;

	for (size_t i = 0; rc == 0 && i <= liveness->pin_count; i++) {
		const bool pinned = i > 0;

		for (rc = cs_scan_all(&scan, pinned ? &liveness->pins[i - 1] : liveness->index);
		     rc > 0; rc = cs_scan_next(&scan)) {
			const uint64_t id = scan.entry.id;
			const struct cs_liveness_file file = {
				&scan.entry,
				pinned || !liveness->listed || cs_id_set_has(liveness->listed, id),
				pinned
			};

			if (cs_entry_has_bytes(&scan.entry) &&
			    (cs_id_set_assign(&seen, id, true) || !pinned) &&
			    (rc = visit(liveness, file, arg)) < 0)
				break;
		}
	}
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
	rc = rc ?: cs_id_set_init(&liveness->pins_allow, liveness->index->next_id);
	for (size_t i = 0; rc == 0 && i < liveness->pin_count; i++)
		rc = cs_permissions_collect(&liveness->pins_allow, &liveness->pins[i],
					    liveness->index, group);
	return rc;
}

int cs_liveness_scan(struct cs_liveness *liveness)
{
	const struct cs_dataset *dataset = liveness->slots->dataset;
	struct cs_inventory *inventory = &liveness->inventory;
	int rc;

	forget_pins(liveness);
	liveness->pack_count = liveness->large_count = 0;
	inventory->missing_files = inventory->missing_bytes = inventory->missing_cost =
		inventory->cached_cost = 0;

	rc = liveness->slots->writable ? cs_pin_sweep(dataset, note_pin, liveness) : 0;
	if (rc == 0)
		rc = find_shared(liveness);
	if (rc == 0)
		rc = cs_drive_each(dataset, CS_DIR_PACKS, note_pack, liveness);
	if (liveness->pack_count > 0)
		qsort(liveness->packs, liveness->pack_count, sizeof(*liveness->packs),
		      compare_packs);
	if (rc == 0)
		rc = cs_liveness_each(liveness, survey_file, NULL);
	if (liveness->large_count > 0)
		qsort(liveness->large, liveness->large_count, sizeof(*liveness->large),
		      compare_large);
	return rc;
}

void cs_liveness_release(struct cs_liveness *liveness)
{
	forget_pins(liveness);
	forget_shared(liveness);
	free(liveness->pins);
	free(liveness->packs);
	free(liveness->large);
}

int cs_inventory(const struct cs_index *index, struct cs_slots *slots, struct cs_inventory *out)
{
	struct cs_liveness liveness = { index, slots };
	int rc = cs_liveness_scan(&liveness);

	*out = liveness.inventory;
	cs_liveness_release(&liveness);
	return rc;
}
