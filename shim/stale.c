#include "shim/stale.h"

#include "cachestore/hash.h"
#include "shim/live.h"
#include "shim/log.h"

#define SERVED_BITS (1 << 16)

/* A bit for each id, modulo the size. One that is set by another file only costs a look. */
static _Atomic uint64_t served[SERVED_BITS / 64];

static bool was_served(uint64_t id)
{
	return atomic_load_explicit(&served[id % SERVED_BITS / 64], memory_order_relaxed) >>
		       id % 64 &
	       1;
}

void stale_note_served(uint64_t id)
{
	if (!was_served(id))
		served[id % SERVED_BITS / 64] |= UINT64_C(1) << id % 64;
}

/*
 * A chmod or a move destroys nothing, but its mark would hide from a later step that the file has
 * an update. So the update is noted under the file's inode, until the job has been told of it.
 */
enum update_mark {
	UPDATE_NOTED = 3,
	UPDATE_TOLD
};

static uint64_t update_key(const struct stat *found, enum update_mark mark)
{
	return cs_hash(&found->st_ino, sizeof(found->st_ino), mark);
}

static bool has_noted_update(const struct mount *mount, const struct stat *found)
{
	return cs_written_has_exactly(&mount->written, update_key(found, UPDATE_NOTED)) &&
	       !cs_written_has_exactly(&mount->written, update_key(found, UPDATE_TOLD));
}

/* Whether the index serves the name unchecked, and the source has other bytes. */
static bool hides_update(const struct place *place)
{
	struct cs_entry now;
	struct stat st;

	if (place->kind != PLACE_ENTRY || !S_ISREG(place->entry.mode) ||
	    live_needs_check(place->mount, &place->entry, true) ||
	    !((place->entry.flags & CS_ENTRY_BULK) || was_served(place->entry.id)) ||
	    live_stat(AT_FDCWD, place->path, &st, 0) < 0)
		return false;
	/* A new mode or link is no update to lose, and neither is an empty file, such as a lock. */
	now = cs_entry_from_stat(&st);
	now.ctime = place->entry.ctime;
	return now.size > 0 && !cs_entry_same_version(&place->entry, &now);
}

/*
 * Another process may have done the reading, as in `cp -r && rm -r`. So whatever discards all of
 * the file is suspect, and an overwrite or a move only if this process has read it.
 */
static bool may_rest_on_old_bytes(const struct route *route)
{
	if (route->flags & ROUTE_DISCARD)
		return true;
	return (route->flags & (ROUTE_OVERWRITE | ROUTE_REMOVE)) &&
	       was_served(route->place->entry.id);
}

/* Whether the removal of a whole tree has come to a file that an earlier listing did not show. */
static bool removes_hidden_file(const struct route *route)
{
	const struct place *place = route->place;
	const unsigned unlinks = ROUTE_REMOVE | ROUTE_CONTENT;

	return (route->flags & unlinks) == unlinks && route->given_dirfd != AT_FDCWD &&
	       place->frontier.is_hidden && place->frontier.length == place->length;
}

static int refuse(const struct place *place, const struct stat *found)
{
	mount_mark(place->mount, update_key(found, UPDATE_TOLD));
	log_warn(
		"refusing once to replace or remove '%s': another writer has changed it since the "
		"last fill, and this job may have been served the old version (it now gets the new "
		"one, so start again from the step that reads or copies it)",
		place->path);
	return -ESTALE;
}

int stale_check(const struct route *route, const struct stat *found)
{
	const struct place *place = route->place;

	if (!S_ISREG(found->st_mode))
		return 0;
	if ((route->flags & (ROUTE_DISCARD | ROUTE_OVERWRITE)) &&
	    has_noted_update(place->mount, found))
		return refuse(place, found);
	if (found->st_size > 0 && removes_hidden_file(route))
		return refuse(place, found);
	if (!hides_update(place))
		return 0;
	if (may_rest_on_old_bytes(route))
		return refuse(place, found);
	if (!(route->flags & ROUTE_CONTENT))
		mount_mark(place->mount, update_key(found, UPDATE_NOTED));
	return 0;
}
