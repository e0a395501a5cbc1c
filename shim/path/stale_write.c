/*
 * Recognises a write that may be based on out-of-date bytes; see stale_write.h.
 *
 * It compares the source's file with the index, and with what this process was served. For the
 * latter, each open leaves a record in a small direct-mapped table. That costs the warm path one
 * relaxed store, with no lock and no allocation. A newer record may overwrite an older one, so the
 * table knows only of recent reads.
 */
#include "shim/path/stale_write.h"

#include "cachestore/host/base/hash.h"
#include "shim/base/log.h"
#include "shim/dataset/dirty.h"
#include "shim/dataset/live.h"

#define RECENT_READS 2048
#define NAME_HALF (UINT64_MAX << 32)

/* These are arbitrary odd numbers that mix bits well. */
#define HASH_MULTIPLIER_1 0x9e3779b1
#define HASH_MULTIPLIER_2 0x85ebca6b

/*
 * A record has the upper half of the name's key in its upper half, and version_hash() in its lower
 * half.
 */
static _Atomic uint64_t recent_reads[RECENT_READS];

/*
 * The change time is left out, because a new mode or hard link is not an update that can be lost.
 */
static uint32_t version_hash(uint64_t size, struct timespec mtime)
{
	return (size * HASH_MULTIPLIER_1 + mtime.tv_sec) * HASH_MULTIPLIER_2 + mtime.tv_nsec;
}

static _Atomic uint64_t *record_of(const struct lookup *lookup)
{
	return &recent_reads[lookup->last_probe.name_key % RECENT_READS];
}

void stale_write_note_read(const struct lookup *lookup)
{
	const uint64_t name = lookup->last_probe.name_key & NAME_HALF;
	const uint32_t version = version_hash(lookup->entry.size, lookup->entry.mtime);

	atomic_store_explicit(record_of(lookup), name | version, memory_order_relaxed);
}

/* Whether this process has recently opened the lookup's file for reading. */
static bool was_read(const struct lookup *lookup)
{
	return (*record_of(lookup) & NAME_HALF) == (lookup->last_probe.name_key & NAME_HALF);
}

/*
 * A chmod or a move destroys nothing, so it is allowed. But its dirty mark would hide from a later
 * write that the file has an update. So the update is noted in the dirty set, under the file's
 * inode, and counts until it has been reported to the job.
 *
 * The values are seeds for the keys, and differ from those of the dirty set's other keys.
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

/*
 * Whether the name is served without a check, although the source has other bytes than the job may
 * have been served.
 */
static bool hides_update(const struct lookup *lookup)
{
	struct cs_entry now;
	struct stat st;

	if (lookup->kind != LOOKUP_ENTRY || !S_ISREG(lookup->entry.mode) ||
	    live_needs_check(lookup->dataset, &lookup->entry, true) ||
	    !((lookup->entry.flags & CS_ENTRY_BULK) || was_read(lookup)))
		return false;
	/* An empty file, such as a lock file, has nothing to lose. */
	if (live_stat(AT_FDCWD, lookup->path, &st, 0) < 0 || st.st_size == 0)
		return false;
	/*
	 * If a fill has picked the update up since this process read the file, only the record of
	 * that read shows the difference.
	 */
	if (was_read(lookup) &&
	    (uint32_t)*record_of(lookup) != version_hash(st.st_size, st.st_mtim))
		return true;
	/* As in version_hash(), the change time does not count. */
	now = cs_entry_from_stat(&st);
	now.ctime = lookup->entry.ctime;
	return !cs_entry_same_version(&lookup->entry, &now);
}

/*
 * Whether the write may be based on the bytes that were served. Another process may have done the
 * reading, as in `cp -r && rm -r`, so a write that discards the whole file always counts. An
 * overwrite or a move counts only if this process has read the file.
 */
static bool may_depend_on_old_bytes(const struct route *route)
{
	if (route->flags & ROUTE_DISCARD)
		return true;
	return (route->flags & (ROUTE_OVERWRITE | ROUTE_REMOVE)) && was_read(route->lookup);
}

/*
 * Whether a command such as `rm -r` is removing a file that the job's earlier listings did not
 * show, because another writer has added it. Such commands unlink relative to a directory's
 * descriptor.
 */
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

	/* From here on, a difference from the record may be this process's own write. */
	if (was_read(route->lookup))
		*record_of(route->lookup) = 0;
	return rc;
}
