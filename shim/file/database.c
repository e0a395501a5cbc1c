/*
 * Remembers the directories in which this process has locked a database; see database.h.
 *
 * The set is a fixed bitmap with one bit for the hash of each directory's path, so it needs no lock
 * and no allocation. A collision costs only speed: another directory's files are then read from the
 * source too.
 */
#include "shim/file/database.h"

#include <string.h>

#include "cachestore/host/base/hash.h"
#include "shim/base/log.h"
#include "shim/base/slab.h"
#include "shim/dataset/live.h"
#include "shim/dataset/source_dir.h"
#include "shim/dataset/tagged_fd.h"
#include "shim/file/materialize.h"

#define DIRECTORY_BITS (1 << 16)
#define WORD_BITS 64

static _Atomic uint64_t directories[DIRECTORY_BITS / WORD_BITS];
/* Most processes lock no database, and this saves them a hash at every open. */
static atomic_bool has_any;

/* Returns the bit for the directory that contains the file at `path`. */
static unsigned directory_bit(const char *path)
{
	return cs_hash(path, strrchr(path, '/') - path, 0) % DIRECTORY_BITS;
}

bool database_includes(const struct listed_file *listed)
{
	unsigned bit;

	if (!has_any || !S_ISREG(listed->entry.mode) ||
	    !live_needs_check(listed->dataset, &listed->entry, true))
		return false;
	bit = directory_bit(listed->path);
	return (directories[bit / WORD_BITS] >> (bit % WORD_BITS)) & 1;
}

/* Adds the directory that contains the file under `fd`. Returns whether it is new to the set. */
static bool add_directory_of(int fd)
{
	char *path = slab_get_text();
	bool is_new = false;

	if (path && tagged_fd_kernel_path(fd, path)) {
		const unsigned bit = directory_bit(path);
		const uint64_t mask = UINT64_C(1) << (bit % WORD_BITS);
		const uint64_t before = atomic_fetch_or(&directories[bit / WORD_BITS], mask);

		is_new = !(before & mask);
		has_any = true;
	}
	slab_put_text(path);
	return is_new;
}

static void switch_to_source(struct file *file)
{
	const struct listed_file *listed = &file->listed;
	int fd;

	log_debug("'%s' lies beside a lock file: reading on from the source", listed->path);
	if (file_locks_source(file)) {
		materialize_from_lock(file);
		return;
	}
	fd = source_dir_open(listed->dataset, listed->path, materialize_flags(file));
	materialize_from_changed(file, fd);
}

void database_note_lock(int fd)
{
	if (!add_directory_of(fd))
		return;
	for (int other = 0; other < fd_table_file_limit(); other++) {
		struct file *file = file_get(other);

		if (file_is_cached(file) && database_includes(&file->listed))
			switch_to_source(file);
		file_put(file);
	}
}
