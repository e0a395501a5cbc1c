/*
 * Sets and tests a dataset's dirty marks. Whenever the shared table cannot be trusted, everything
 * counts as marked, which costs only speed.
 */
#include "shim/dataset/dirty.h"

#include "shim/base/log.h"
#include "shim/base/sigbus.h"

/*
 * This is set once a write could not be marked for other processes to see. This process, at least,
 * then reads all of every dataset in place from its source.
 */
static atomic_bool marks_were_lost;
/* This is set once damage to a dirty set or an index has sent a name to the source. */
static atomic_bool met_damage;

/* A change by someone else has a key of its own, so that a pinned job can tell it from a write. */
static uint64_t changed_key(uint64_t name_key)
{
	return ~name_key;
}

void dirty_mark_changed(struct dataset *dataset, uint64_t name_key)
{
	dirty_mark(dataset, changed_key(name_key));
}

/* Returns false if other processes may go on serving what the mark was meant to hide. */
static bool record_mark(struct dataset *dataset, uint64_t key)
{
	/* A mark that cannot be made does no harm if the index is unusable anyway. */
	if (dataset->state == DATASET_NOT_LOADED || !dataset->dirty.writable)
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

/* Call this after reading the dirty set, since that read may be the one that faults. */
static bool counts_all_as_marked(const struct dataset *dataset)
{
	return marks_were_lost || dataset->dirty_is_lost;
}

static bool has_key(const struct dataset *dataset, uint64_t key)
{
	if (!cs_dirty_set_has(&dataset->dirty, key))
		return false;
	if (!met_damage && cs_dirty_set_is_damaged_for(&dataset->dirty, key) &&
	    !atomic_exchange(&met_damage, true))
		log_warn("the record of writes to '%s' in '%s' is damaged: more is read from the "
			 "source until the next fill",
			 dataset->prefix, config.cache.dir);
	return true;
}

static bool has_mark(const struct dataset *dataset, uint64_t key)
{
	if (!cs_dirty_set_any(&dataset->dirty))
		return false;
	if (has_key(dataset, key))
		return true;
	return !dataset->pin && has_key(dataset, changed_key(key));
}

bool dirty_is_marked(const struct dataset *dataset, uint64_t key)
{
	if (!dataset->in_place)
		return false;
	return overmount_has(&dataset->overmounts, key) || has_mark(dataset, key) ||
	       counts_all_as_marked(dataset);
}

void dirty_note_damaged_index(void)
{
	met_damage = true;
}

bool dirty_may_hide_names(const struct dataset *dataset)
{
	return dataset->in_place && (met_damage || dataset->dirty_is_lost);
}

uint64_t dirty_sequence(const struct dataset *dataset)
{
	uint64_t sequence = 0;

	/* Every call on an open file starts here, without the catalog_poll() that would do this. */
	sigbus_arm();
	if (!dataset->in_place)
		return 0;
	if (cs_dirty_set_any(&dataset->dirty))
		sequence = cs_dirty_set_sequence(&dataset->dirty);
	if (counts_all_as_marked(dataset))
		return UINT64_MAX;
	/*
	 * A change of mounts changes the result too. The digest is halved so that the sum is never
	 * 0.
	 */
	if (dataset->overmounts.path_count > 0)
		sequence += (dataset->overmounts.digest >> 1) + 1;
	return sequence;
}
