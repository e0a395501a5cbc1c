#include "shim/path/stale_write.h"

#include "cachestore/host/base/hash.h"
#include "shim/base/log.h"
#include "shim/dataset/dirty.h"
#include "shim/dataset/live.h"

#define RECENT_READS 2048

/* The files that this process has read lately: half of a name's key, over a stamp of its bytes. */
static _Atomic uint64_t recent_reads[RECENT_READS];

/* A new mode or link is no update to lose, so the change time is left out. */
static uint32_t version_hash(uint64_t size, struct timespec mtime)
{
	return (size * 0x9e3779b1 + mtime.tv_sec) * 0x85ebca6b + mtime.tv_nsec;
}

static _Atomic uint64_t *record_of(const struct lookup *lookup)
{
	return &recent_reads[lookup->last_probe.name_key % RECENT_READS];
}

void stale_write_note_read(const struct lookup *lookup)
{
	const uint64_t name = lookup->last_probe.name_key >> 32 << 32;

	atomic_store_explicit(record_of(lookup),
			      name | version_hash(lookup->entry.size, lookup->entry.mtime),
			      memory_order_relaxed);
}

static bool was_read(const struct lookup *lookup)
{
	return *record_of(lookup) >> 32 == lookup->last_probe.name_key >> 32;
}

/*
 * A chmod or a move destroys nothing, but its mark would hide from a later step that the file has
 * an update. So the update is noted under the file's inode, until the job has been told of it.
 */
enum update_mark {
	UPDATE_NOTED = 3,
	UPDATE_REPORTED
};

static uint64_t update_key(const struct stat *found, enum update_mark mark)
{
	return cs_hash(&found->st_ino, sizeof(found->st_ino), mark);
}

static bool has_noted_update(const struct dataset *dataset, const struct stat *found)
{
	return cs_dirty_set_has_exactly(&dataset->dirty, update_key(found, UPDATE_NOTED)) &&
	       !cs_dirty_set_has_exactly(&dataset->dirty, update_key(found, UPDATE_REPORTED));
}

/* Whether the name is served unchecked, and the source has other bytes than the job may know. */
static bool hides_update(const struct lookup *lookup)
{
	struct cs_entry now;
	struct stat st;

	if (lookup->kind != LOOKUP_ENTRY || !S_ISREG(lookup->entry.mode) ||
	    live_needs_check(lookup->dataset, &lookup->entry, true) ||
	    !((lookup->entry.flags & CS_ENTRY_BULK) || was_read(lookup)))
		return false;
	/* An empty file, such as a lock, has nothing to lose. */
	if (live_stat(AT_FDCWD, lookup->path, &st, 0) < 0 || st.st_size == 0)
		return false;
	/* A fill may have taken the update in since this process read the file. */
	if (was_read(lookup) &&
	    (uint32_t)*record_of(lookup) != version_hash(st.st_size, st.st_mtim))
		return true;
	now = cs_entry_from_stat(&st);
	now.ctime = lookup->entry.ctime;
	return !cs_entry_same_version(&lookup->entry, &now);
}

/*
 * Another process may have done the reading, as in `cp -r && rm -r`. So whatever discards all of
 * the file is suspect, and an overwrite or a move only if this process has read it.
 */
static bool may_depend_on_old_bytes(const struct route *route)
{
	if (route->flags & ROUTE_DISCARD)
		return true;
	return (route->flags & (ROUTE_OVERWRITE | ROUTE_REMOVE)) && was_read(route->lookup);
}

/* Whether the removal of a whole tree has come to a file that an earlier listing did not show. */
static bool removes_hidden_file(const struct route *route)
{
	const struct lookup *lookup = route->lookup;
	const unsigned unlinks = ROUTE_REMOVE | ROUTE_CONTENT;

	return (route->flags & unlinks) == unlinks && route->given_dirfd != AT_FDCWD &&
	       lookup->last_probe.is_hidden && lookup->last_probe.length == lookup->length;
}

static int refuse(const struct lookup *lookup, const struct stat *found)
{
	dirty_mark(lookup->dataset, update_key(found, UPDATE_REPORTED));
	log_warn(
		"refusing once to replace or remove '%s': another writer has changed it since the "
		"last fill, and this job may have been served the old version (it now gets the new "
		"one, so start again from the step that reads or copies it)",
		lookup->path);
	return -ESTALE;
}

static int check_write(const struct route *route, const struct stat *found)
{
	const struct lookup *lookup = route->lookup;

	if (!S_ISREG(found->st_mode))
		return 0;
	if ((route->flags & (ROUTE_DISCARD | ROUTE_OVERWRITE)) &&
	    has_noted_update(lookup->dataset, found))
		return refuse(lookup, found);
	if (found->st_size > 0 && removes_hidden_file(route))
		return refuse(lookup, found);
	if (!hides_update(lookup))
		return 0;
	if (may_depend_on_old_bytes(route))
		return refuse(lookup, found);
	if (!(route->flags & ROUTE_CONTENT))
		dirty_mark(lookup->dataset, update_key(found, UPDATE_NOTED));
	return 0;
}

int stale_write_check(const struct route *route, const struct stat *found)
{
	const int rc = check_write(route, found);

	/* From here on, a difference may be this process's own write. */
	if (was_read(route->lookup))
		*record_of(route->lookup) = 0;
	return rc;
}
