/*
 * Sets and tests a dataset's dirty marks. Whenever the shared table cannot be trusted, everything
 * counts as marked, which costs only speed.
 */
#include "shim/dataset/dirty.h"

#include "shim/base/log.h"
#include "shim/base/sigbus.h"

/*
 * Set when a write could not be marked for others to see. This process, at least, then takes all of
 * every in-place dataset from its source.
 */
static atomic_bool marks_were_lost;

static uint64_t changed_key(uint64_t name_key)
{
	return ~name_key;
}

void dirty_mark_changed(struct dataset *dataset, uint64_t name_key)
{
	dirty_mark(dataset, changed_key(name_key));
}

/* False if others may go on serving what the mark was to stop. */
static bool record_mark(struct dataset *dataset, uint64_t key)
{
	if (dataset->state == 0 || !dataset->dirty.writable)
		return dataset->state < 0;
	cs_dirty_set_mark(&dataset->dirty, key);
	return !(dataset->lost & DATASET_DIRTY_SET);
}

void dirty_mark(struct dataset *dataset, uint64_t key)
{
	if (!record_mark(dataset, key) && !atomic_exchange(&marks_were_lost, true))
		log_warn("cannot record a write to '%s' in '%s': other processes will not see it "
			 "until the next fill",
			 dataset->prefix, config.cache.dir);
}

/* Call after reading the table, since the read itself may find that it has failed. */
static bool counts_all_as_marked(const struct dataset *dataset)
{
	return marks_were_lost || dataset->dirty_is_lost;
}

static bool has_mark(const struct dataset *dataset, uint64_t key)
{
	const struct cs_dirty_set *dirty = &dataset->dirty;

	return cs_dirty_set_any(dirty) &&
	       (cs_dirty_set_has(dirty, key) ||
		(!dataset->pin && cs_dirty_set_has(dirty, changed_key(key))));
}

bool dirty_is_marked(const struct dataset *dataset, uint64_t key)
{
	return dataset->in_place && (overmount_has(&dataset->overmounts, key) ||
				     has_mark(dataset, key) || counts_all_as_marked(dataset));
}

uint64_t dirty_sequence(const struct dataset *dataset)
{
	uint64_t sequence = 0;

	/* Every use of an open file starts here, and polls no catalog. */
	sigbus_arm();
	if (!dataset->in_place)
		return 0;
	if (cs_dirty_set_any(&dataset->dirty))
		sequence = cs_dirty_set_sequence(&dataset->dirty);
	if (counts_all_as_marked(dataset))
		return UINT64_MAX;
	/* Half the range at most, so that the sum is never 0. */
	if (dataset->overmounts.path_count > 0)
		sequence += (dataset->overmounts.digest >> 1) + 1;
	return sequence;
}
