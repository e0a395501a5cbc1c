/*
 * Remembers directories of an index. The index never changes, so nothing is ever replaced: a
 * directory is written once, and then published in its cell. One that finds no room is just looked
 * up in the index each time.
 */
#include "shim/dataset/dir_cache.h"

static bool is_named(const struct cached_dir *dir, uint64_t parent, struct cs_bytes name)
{
	const struct cs_bytes own_name = { .data = dir->name, .length = dir->name_length };

	return dir->parent == parent && cs_bytes_compare(own_name, name) == 0;
}

static void remember(struct dir_cache *cache, _Atomic uint16_t *cell, uint64_t parent,
		     struct cs_bytes name, const struct cs_entry *entry)
{
	struct cached_dir *dir;
	unsigned number;

	if (name.length > DIR_CACHE_NAME_MAX || cache->count >= DIR_CACHE_DIRS)
		return;
	number = atomic_fetch_add(&cache->count, 1);
	if (number >= DIR_CACHE_DIRS)
		return;
	dir = &cache->dirs[number];
	dir->parent = parent;
	dir->name_length = name.length;
	memcpy(dir->name, name.data, name.length);
	dir->entry = *entry;
	*cell = number + 1;
}

int dir_cache_find(struct dir_cache *cache, const struct cs_index *index, uint64_t parent,
		   struct cs_bytes name, uint64_t hash, struct cs_entry *out)
{
	_Atomic uint16_t *cell = &cache->cells[hash % DIR_CACHE_CELLS];
	const unsigned taken = *cell;
	int rc;

	if (taken && is_named(&cache->dirs[taken - 1], parent, name)) {
		*out = cache->dirs[taken - 1].entry;
		return 0;
	}
	rc = cs_index_find_hashed(index, parent, name, hash, out);
	if (rc == 0 && !taken && S_ISDIR(out->mode))
		remember(cache, cell, parent, name, out);
	return rc;
}
