#include "shim/path/passthrough.h"

#include <string.h>

#include "cachestore/host/base/hash.h"
#include "shim/base/slab.h"
#include "shim/dataset/catalog.h"
#include "shim/dataset/stub_dir.h"
#include "shim/file/file.h"

#define CACHE_SIZE 2048

static _Atomic uint64_t unrelated_dirs[CACHE_SIZE];
static _Atomic uint64_t generation;
static atomic_bool distrusts_descriptors;

/* The length of the path's directory part, or -1 if its last component might matter by itself. */
static inline long dir_length(const char *path)
{
	const size_t whole = strlen(path);
	const char *slash = memrchr(path, '/', whole), *name = slash ? slash + 1 : path;
	const size_t length = path + whole - name;

	if ((length <= 2 && strncmp(name, "..", length) == 0) ||
	    catalog_may_name_prefix(name, length))
		return -1;
	return name - path;
}

static uint64_t key_of(const char *path, size_t length, bool follow)
{
	return cs_hash(path, length, catalog_epoch() << 32 ^ generation << 1 ^ follow);
}

bool passthrough_is_likely(int dirfd, const char *path, bool follow)
{
	long length;
	uint64_t key;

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

	if (length < 0 || (*path != '/' && dirfd != AT_FDCWD) || critical_in_vfork_child())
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

/* The directory is really there, and has no such name, not even as a link. */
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
