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

void mount_mark_changed(struct mount *mount, uint64_t name_key)
{
	mount_mark(mount, changed_key(name_key));
}

/* False if others may go on serving what the mark was to stop. */
static bool record_mark(struct mount *mount, uint64_t key)
{
	if (mount->state == 0 || !mount->written.writable)
		return mount->state < 0;
	cs_dirty_set_mark(&mount->written, key);
	return !(mount->lost & MOUNT_MARKS);
}

void mount_mark(struct mount *mount, uint64_t key)
{
	if (!record_mark(mount, key) && !atomic_exchange(&marks_were_lost, true))
		log_warn("cannot record a write to '%s' in '%s': other processes will not see it "
			 "until the next fill",
			 mount->prefix, config.cache.dir);
}

/* Call after reading the table, since the read itself may find that it has failed. */
static bool counts_all_as_marked(const struct mount *mount)
{
	return marks_were_lost || mount->written_is_lost;
}

static bool has_mark(const struct mount *mount, uint64_t key)
{
	const struct cs_dirty_set *written = &mount->written;

	return cs_dirty_set_any(written) &&
	       (cs_dirty_set_has(written, key) ||
		(!mount->pin && cs_dirty_set_has(written, changed_key(key))));
}

bool mount_is_marked(const struct mount *mount, uint64_t key)
{
	return mount->in_place && (overmount_has(&mount->overmounts, key) || has_mark(mount, key) ||
				   counts_all_as_marked(mount));
}

uint64_t mount_mark_sequence(const struct mount *mount)
{
	uint64_t sequence = 0;

	/* Every use of an open file starts here, and polls no view. */
	sigbus_arm();
	if (!mount->in_place)
		return 0;
	if (cs_dirty_set_any(&mount->written))
		sequence = cs_dirty_set_sequence(&mount->written);
	if (counts_all_as_marked(mount))
		return UINT64_MAX;
	/* Half the range at most, so that the sum is never 0. */
	if (mount->overmounts.path_count > 0)
		sequence += (mount->overmounts.digest >> 1) + 1;
	return sequence;
}
