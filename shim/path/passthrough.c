/*
 * Implements the passthrough cache as a direct-mapped table of hashes.
 *
 * A directory's key is the hash of its path, as the program spelled it. The hash is seeded with the
 * catalog's epoch and a generation count, so a change of either expires every entry without a write
 * to the table. Each entry is one atomic word, and needs no lock.
 */
#include "shim/path/passthrough.h"

#include <string.h>

#include "cachestore/host/base/hash.h"
#include "shim/base/slab.h"
#include "shim/dataset/catalog.h"
#include "shim/dataset/prefix_filter.h"
#include "shim/dataset/stub_dir.h"
#include "shim/file/file.h"

#define CACHE_SIZE 2048

static _Atomic uint64_t unrelated_dirs[CACHE_SIZE];
static _Atomic uint64_t generation;
static atomic_bool distrusts_descriptors;

/*
 * Returns the length of the path's directory part. Returns -1 if knowing the directory is not
 * enough: the last component is empty, "." or "..", or may be a component of a prefix.
 */
static inline long dir_length(const char *path)
{
	const size_t path_length = strlen(path);
	const char *slash = memrchr(path, '/', path_length);
	const char *name = slash ? slash + 1 : path;
	const size_t length = path + path_length - name;

	if (length <= 2 && strncmp(name, "..", length) == 0)
		return -1;
	if (prefix_filter_may_have(name, length))
		return -1;
	return name - path;
}

/* What was learnt without following a final link says nothing about a call that follows it. */
static uint64_t key_of(const char *path, size_t length, bool follow)
{
	const uint64_t seed = (catalog_epoch() << 32) ^ (generation << 1) ^ (follow ? 1 : 0);

	return cs_hash(path, length, seed);
}

bool passthrough_is_likely(int dirfd, const char *path, bool follow)
{
	long length;
	uint64_t key;

	/* Descriptors are not cached. A plain name in one that the shim never opened passes. */
	if (*path != '/' && dirfd != AT_FDCWD)
		return !file_peek(dirfd) && !distrusts_descriptors && dir_length(path) == 0;
	length = dir_length(path);
	if (length < 0)
		return false;
	key = key_of(path, length, follow);
	return atomic_load_explicit(&unrelated_dirs[key % CACHE_SIZE], memory_order_relaxed) == key;
}

void passthrough_learn(int dirfd, const char *path, bool follow)
{
	long length = dir_length(path);
	uint64_t key;

	if (length < 0 || (*path != '/' && dirfd != AT_FDCWD))
		return;
	/*
	 * A vfork child shares this table with its parent, but may have another working directory.
	 */
	if (critical_in_vfork_child())
		return;
	key = key_of(path, length, follow);
	atomic_store_explicit(&unrelated_dirs[key % CACHE_SIZE], key, memory_order_relaxed);
}

void passthrough_forget(void)
{
	generation++;
}

void passthrough_distrust_descriptors(void)
{
	distrusts_descriptors = true;
}

/*
 * The ENOENT is right if the directory really exists, is not a stub, and has no such name, not even
 * as a dangling link.
 */
bool passthrough_confirms_absence(int dirfd, const char *path)
{
	long length = dir_length(path);
	struct stat st;
	bool confirmed;
	char *dir;

	if (length < 0 || length >= PATH_MAX ||
	    sys_stat(dirfd, path, &st, AT_SYMLINK_NOFOLLOW) != -ENOENT)
		return false;
	dir = slab_get_text();
	if (!dir)
		return false;
	stpcpy(mempcpy(dir, path, length), ".");
	confirmed = sys_stat(dirfd, dir, &st, 0) == 0 && !stub_dir_has_mode(st.st_mode);
	slab_put_text(dir);
	return confirmed;
}
