#include "shim/stale.h"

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
 * Another process may have done the reading, as in `cp -r && rm -r`. So whatever discards all of a
 * bulk file is suspect, and any other change only if this process has read the file.
 */
static bool may_rest_on_old_bytes(const struct route *route)
{
	const struct cs_entry *entry = &route->place->entry;

	if (live_needs_check(route->place->mount, entry, true))
		return false;
	if ((route->flags & ROUTE_DISCARD) && (entry->flags & CS_ENTRY_BULK))
		return true;
	return (route->flags & (ROUTE_DISCARD | ROUTE_OVERWRITE)) && was_served(entry->id);
}

/* A new mode or link is no update to lose, and neither is an empty file, such as a lock. */
static bool has_other_bytes(const struct cs_entry *listed, const struct stat *st)
{
	struct cs_entry found = cs_entry_from_stat(st);

	found.ctime = listed->ctime;
	return S_ISREG(found.mode) && found.size > 0 && !cs_entry_same_version(listed, &found);
}

int stale_check(const struct route *route)
{
	const struct place *place = route->place;
	struct stat st;

	if (place->kind != PLACE_ENTRY || !S_ISREG(place->entry.mode) ||
	    !may_rest_on_old_bytes(route))
		return 0;
	if (live_stat(AT_FDCWD, place->path, &st, 0) < 0 || !has_other_bytes(&place->entry, &st))
		return 0;
	log_warn("refusing once to replace or remove '%s': another writer has changed it since the "
		 "last fill, and this job may have read the old bytes (it now reads the new ones, "
		 "so repeat the step that read it)",
		 place->path);
	return -ESTALE;
}
