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

struct cs_liveness_pack *cs_liveness_find_pack(const struct cs_liveness *stock, uint32_t number)
{
	const struct cs_liveness_pack key = { number };

	return stock->pack_count
		       ? bsearch(&key, stock->packs, stock->pack_count, sizeof(key), compare_packs)
		       : NULL;
}

struct cs_liveness_large *cs_liveness_find_large(const struct cs_liveness *stock, uint64_t id)
{
	const struct cs_liveness_large key = { id };

	return stock->large_count
		       ? bsearch(&key, stock->large, stock->large_count, sizeof(key), compare_large)
		       : NULL;
}

static bool is_exposed(const struct cs_liveness *stock, int fd)
{
	struct stat st;

	return stock->is_sharing && (fstat(fd, &st) != 0 || (st.st_mode & 077));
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
	struct cs_liveness *stock = arg;
	struct cs_liveness_pack *packs;
	struct cs_pack pack;
	bool exposed;
	int rc = number == CS_PACK_NONE
			 ? -ENOENT
			 : cs_pack_open_at(&pack, stock->slots->dataset, number, path);

	if (rc == -EBADMSG && stock->slots->writable) {
		stock->survey.disturbed = true;
		return cs_drive_remove(path);
	}
	if (rc == -EACCES && !stock->slots->writable)
		rc = guess_pack(&pack, path);
	if (rc != 0)
		return rc == -ENOENT || rc == -EBADMSG ? 0 : rc;
	exposed = is_exposed(stock, pack.fd);
	if (pack.fd >= 0)
		close(pack.fd);

	packs = grow(stock->packs, stock->pack_count, sizeof(*packs));
	if (!packs)
		return -ENOMEM;
	stock->packs = packs;
	packs[stock->pack_count++] = (struct cs_liveness_pack){ number, pack.alignment, pack.size,
								.exposed = exposed, .fd = -1 };
	return 0;
}

static int note_pin(struct cs_index *index, void *arg)
{
	struct cs_liveness *stock = arg;
	struct cs_index *pins = grow(stock->pins, stock->pin_count, sizeof(*pins));

	if (!pins) {
		cs_index_close(index);
		return -ENOMEM;
	}
	stock->pins = pins;
	pins[stock->pin_count++] = *index;
	return 0;
}

/* A pinned index may have the grants of another group, so it keeps a file open but opens none. */
static bool note_sharing(struct cs_liveness *stock, struct cs_liveness_file file, bool exposed)
{
	const uint64_t id = file.entry->id;

	if (file.pinned && exposed && cs_id_set_has(&stock->pins_allow, id))
		cs_id_set_assign(&stock->shared, id, true);
	return cs_id_set_has(&stock->shared, id);
}

/* Each returns 1 if the bytes are where the slot says, and 0 if they are not. */
static int note_large(struct cs_liveness *stock, struct cs_liveness_file file)
{
	int fd = cs_large_open(stock->slots->dataset, file.entry, O_CLOEXEC);
	struct cs_liveness_large *large;
	bool exposed;

	/* As with a private pack. */
	if (fd == -EACCES && !stock->slots->writable)
		return 1;
	if (fd < 0)
		return fd == -ENOENT || fd == -EBADMSG || fd == -EIO ? 0 : fd;
	exposed = is_exposed(stock, fd);
	close(fd);

	large = grow(stock->large, stock->large_count, sizeof(*large));
	if (!large)
		return -ENOMEM;
	stock->large = large;
	large[stock->large_count++] = (struct cs_liveness_large){
		.id = file.entry->id,
		.size = file.entry->size,
		.wanted = file.wanted,
		.pinned = file.pinned,
		.shared = note_sharing(stock, file, exposed),
		.exposed = exposed,
	};
	return 1;
}

static int note_packed(struct cs_liveness *stock, struct cs_liveness_file file, struct cs_slot slot)
{
	struct cs_liveness_pack *pack = cs_liveness_find_pack(stock, slot.pack);
	const uint64_t size = pack ? roundup(file.entry->size, pack->alignment) : 0;

	if (!pack || file.entry->size >= CS_LARGE_MIN || slot.offset + size > pack->size)
		return 0;
	pack->live += size;
	pack->wanted += file.wanted ? size : 0;
	pack->shared += note_sharing(stock, file, pack->exposed) ? size : 0;
	pack->pinned |= file.pinned;
	return 1;
}

static int read_slot(struct cs_liveness *stock, uint64_t id, struct cs_slot *slot)
{
	struct cs_slots *slots = stock->slots;
	int rc = slots->writable ? cs_slots_provide(slots, id) : cs_slots_map(slots, id);

	*slot = (struct cs_slot){ 0 };
	stock->survey.disturbed |= rc > 0;
	if (rc >= 0)
		return cs_slots_get(slots, id, slot);
	return rc == -EBADMSG && !slots->writable ? 0 : rc;
}

static int survey_file(struct cs_liveness *stock, struct cs_liveness_file file, void *unused)
{
	const struct cs_entry *entry = file.entry;
	struct cs_inventory *survey = &stock->survey;
	struct cs_slot slot;
	int rc = read_slot(stock, entry->id, &slot);
	bool away;

	(void)unused;
	if (rc == 0 && slot.pack != CS_PACK_NONE)
		rc = slot.pack == CS_PACK_LARGE ? note_large(stock, file)
						: note_packed(stock, file, slot);
	if (rc > 0)
		survey->cached_cost += cs_file_cost(entry->size);
	if (rc != 0)
		return rc;
	/* Bytes that may be on a drive that is away keep their slot, so no fill fetches them. */
	away = slot.pack != CS_PACK_NONE && stock->slots->dataset->cache->may_lack_drives;
	if (slot.pack != CS_PACK_NONE && !away && stock->slots->writable) {
		cs_slots_swap(stock->slots, entry->id, slot, (struct cs_slot){ 0 });
		survey->lost_files++;
	}
	if (!file.pinned) {
		survey->missing_files++;
		survey->missing_bytes += entry->size;
		survey->missing_cost += away ? 0 : cs_file_cost(entry->size);
	}
	return 0;
}

int cs_liveness_each(struct cs_liveness *stock,
		     int (*visit)(struct cs_liveness *stock, struct cs_liveness_file file,
				  void *arg),
		     void *arg)
{
	struct cs_id_set seen = { 0 };
	int rc = stock->pin_count ? cs_id_set_init(&seen, stock->index->next_id) : 0;
	struct cs_scan scan;

	for (size_t i = 0; rc == 0 && i <= stock->pin_count; i++) {
		const bool pinned = i > 0;

		for (rc = cs_scan_all(&scan, pinned ? &stock->pins[i - 1] : stock->index); rc > 0;
		     rc = cs_scan_next(&scan)) {
			const uint64_t id = scan.entry.id;
			const struct cs_liveness_file file = {
				&scan.entry,
				pinned || !stock->listed || cs_id_set_has(stock->listed, id), pinned
			};

			if (cs_entry_has_bytes(&scan.entry) &&
			    (cs_id_set_assign(&seen, id, true) || !pinned) &&
			    (rc = visit(stock, file, arg)) < 0)
				break;
		}
	}
	cs_id_set_release(&seen);
	return rc;
}

static void forget_pins(struct cs_liveness *stock)
{
	while (stock->pin_count > 0)
		cs_index_close(&stock->pins[--stock->pin_count]);
}

static void forget_shared(struct cs_liveness *stock)
{
	cs_id_set_release(&stock->shared);
	cs_id_set_release(&stock->pins_allow);
}

static int find_shared(struct cs_liveness *stock)
{
	const struct cs_dataset *dataset = stock->slots->dataset;
	const gid_t group = cs_shared_group(&dataset->definition);
	int rc;

	forget_shared(stock);
	stock->is_sharing = stock->slots->writable && group != CS_NO_GROUP;
	if (!stock->is_sharing)
		return 0;
	rc = cs_permissions_find(&stock->shared, dataset, stock->index);
	rc = rc ?: cs_id_set_init(&stock->pins_allow, stock->index->next_id);
	for (size_t i = 0; rc == 0 && i < stock->pin_count; i++)
		rc = cs_permissions_collect(&stock->pins_allow, &stock->pins[i], stock->index,
					    group);
	return rc;
}

int cs_liveness_scan(struct cs_liveness *stock)
{
	const struct cs_dataset *dataset = stock->slots->dataset;
	struct cs_inventory *survey = &stock->survey;
	int rc;

	forget_pins(stock);
	stock->pack_count = stock->large_count = 0;
	survey->missing_files = survey->missing_bytes = survey->missing_cost = survey->cached_cost =
		0;

	rc = stock->slots->writable ? cs_pin_sweep(dataset, note_pin, stock) : 0;
	if (rc == 0)
		rc = find_shared(stock);
	if (rc == 0)
		rc = cs_drive_each(dataset, CS_DIR_PACKS, note_pack, stock);
	if (stock->pack_count > 0)
		qsort(stock->packs, stock->pack_count, sizeof(*stock->packs), compare_packs);
	if (rc == 0)
		rc = cs_liveness_each(stock, survey_file, NULL);
	if (stock->large_count > 0)
		qsort(stock->large, stock->large_count, sizeof(*stock->large), compare_large);
	return rc;
}

void cs_liveness_release(struct cs_liveness *stock)
{
	forget_pins(stock);
	forget_shared(stock);
	free(stock->pins);
	free(stock->packs);
	free(stock->large);
}

int cs_inventory(const struct cs_index *index, struct cs_slots *slots, struct cs_inventory *out)
{
	struct cs_liveness stock = { index, slots };
	int rc = cs_liveness_scan(&stock);

	*out = stock.survey;
	cs_liveness_release(&stock);
	return rc;
}
