/*
 * Opens an index, and finds and lists the names in it. The file has three parts: the tree, the hash
 * index, and a trailer that describes both.
 */
#include "cachestore/host/read/index.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>

#include "cachestore/host/base/format.h"
#include "cachestore/host/base/hash.h"
#include "cachestore/host/base/io.h"
#include "cachestore/host/base/key.h"
#include "cachestore/host/base/mapping.h"
#include "cachestore/host/base/sys.h"
#include "cachestore/host/read/hash_index.h"

/* Finds exactly that key in the tree, and leaves the cursor on it. */
static int find_key(struct cs_btree_cursor *cursor, const struct cs_index *index,
		    struct cs_bytes key, struct cs_entry *out)
{
	const int rc = cs_btree_seek(cursor, &index->tree, key);

	if (rc < 0)
		return rc;
	if (rc == 0 || cs_bytes_compare(cursor->key, key) != 0)
		return -ENOENT;
	return cs_entry_decode(out, cursor->value.data, cursor->value.length);
}

static int find_in_tree(struct cs_btree_cursor *cursor, const struct cs_index *index, uint64_t dir,
			struct cs_bytes name, struct cs_entry *out)
{
	char key[CS_KEY_MAX];

	if (name.length == 0)
		return -ENOENT;
	if (name.length > NAME_MAX)
		return -ENAMETOOLONG;
	return find_key(cursor, index, cs_key_make(key, dir, name.data, name.length), out);
}

static bool is_key_of(struct cs_bytes key, uint64_t dir, struct cs_bytes name)
{
	return key.length == CS_KEY_HEAD + name.length && cs_key_dir(key) == dir &&
	       memcmp(key.data + CS_KEY_HEAD, name.data, name.length) == 0;
}

/*
 * Looks for a name in the hash index, and sets the cursor's key and value if it is there. False
 * does not mean that the name is absent: only the tree can say that.
 */
static bool find_by_hash(struct cs_btree_cursor *cursor, const struct cs_index *index, uint64_t dir,
			 struct cs_bytes name)
{
	const uint64_t hash = cs_child_id(dir, name.data, name.length);
	const uint64_t *bucket = index->hash_cells + cs_hash_index_bucket(hash, index->buckets);

	for (const uint64_t *cell = bucket; cell < bucket + CS_HASH_INDEX_REACH && *cell; cell++) {
		int rc;

		if (!cs_hash_index_may_be(*cell, hash))
			continue;
		rc = cs_btree_peek_at(cursor, &index->tree, cs_hash_index_offset(*cell));
		if (rc > 0 && is_key_of(cursor->key, dir, name))
			return true;
	}
	return false;
}

static struct cs_disk_trailer trailer_of(const char *map, size_t length)
{
	struct cs_disk_trailer trailer;

	memcpy(&trailer, map + length - sizeof(trailer), sizeof(trailer));
	return trailer;
}

/* `body_length` is the length of all that comes before the trailer. */
static int check_trailer(const struct cs_disk_trailer *trailer, size_t body_length,
			 const uint8_t *uuid)
{
	const int rc = cs_header_check(&trailer->header, CS_MAGIC_INDEX, uuid);

	if (rc < 0)
		return rc;
	if (cs_hash(trailer, offsetof(struct cs_disk_trailer, checksum), 0) != trailer->checksum)
		return -EBADMSG;
	if (trailer->tree_length + CS_HASH_INDEX_REACH * sizeof(uint64_t) > body_length)
		return -EBADMSG;
	return 0;
}

/* Sets the index's `tree` and `root`. */
static int load_tree(struct cs_index *index, const char *map, const struct cs_disk_trailer *trailer)
{
	struct cs_btree_cursor cursor;
	char key[CS_KEY_MAX];

	if (cs_btree_init(&index->tree, map, trailer->tree_length) < 0)
		return -EBADMSG;
	/* The first two pages are LMDB's meta pages. */
	if (cs_hash(map, 2 * (size_t)index->tree.page_size, 0) != trailer->meta_checksum)
		return -EBADMSG;
	if (find_key(&cursor, index, cs_key_root(key), &index->root) < 0)
		return -EBADMSG;
	return 0;
}

static int load(struct cs_index *index, const char *map, size_t length, const uint8_t *uuid)
{
	const struct cs_disk_trailer trailer = trailer_of(map, length);
	const size_t body_length = length - sizeof(trailer);
	size_t cell_count;
	int rc = check_trailer(&trailer, body_length, uuid);

	if (rc < 0)
		return rc;
	rc = load_tree(index, map, &trailer);
	if (rc < 0)
		return rc;

	cell_count = (body_length - trailer.tree_length) / sizeof(uint64_t);
	index->hash_cells = (const void *)(map + trailer.tree_length);
	index->buckets = cell_count - CS_HASH_INDEX_REACH;
	index->map_length = length;
	index->generation = trailer.generation;
	index->snapshot_id = trailer.checksum;
	index->next_id = trailer.next_id;
	index->totals.files = trailer.files;
	index->totals.directories = trailer.directories;
	index->totals.bytes = trailer.bytes;
	memcpy(index->totals.digest, trailer.digest, sizeof(trailer.digest));
	return 0;
}

int cs_index_map(struct cs_index *index, const struct cs_dataset *dataset, int fd)
{
	struct stat st;
	void *map;
	int rc;

	index->map_length = 0;
	rc = sys_fstat(fd, &st);
	if (rc < 0)
		return rc;
	if (st.st_size <= (off_t)sizeof(struct cs_disk_trailer))
		return -EBADMSG;
	rc = cs_mapping_make(&map, fd, st.st_size, PROT_READ);
	if (rc < 0)
		return rc;
	index->owner = st.st_uid;
	index->written_at = st.st_mtime;
	rc = load(index, map, st.st_size, dataset->uuid);
	if (rc < 0)
		SYS(munmap, map, st.st_size);
	return rc;
}

int cs_index_open(struct cs_index *index, const struct cs_dataset *dataset)
{
	char path[CS_PATH_MAX];
	const int fd = cs_open(cs_path(path, "%s/" CS_FILE_INDEX, dataset->dir), O_RDONLY);
	int rc;

	index->map_length = 0;
	/* A dataset is never published without an index, so a missing one is damage. */
	if (fd < 0)
		return fd == -ENOENT ? -EBADMSG : fd;
	rc = cs_index_map(index, dataset, fd);
	SYS(close, fd);
	return rc;
}

void cs_index_close(struct cs_index *index)
{
	if (index->map_length)
		SYS(munmap, (void *)index->tree.map, index->map_length);
	index->map_length = 0;
}

int cs_index_find(const struct cs_index *index, uint64_t dir, const char *name, size_t length,
		  struct cs_entry *out)
{
	const struct cs_bytes wanted = { .data = name, .length = length };
	struct cs_btree_cursor cursor;

	if (length > 0 && find_by_hash(&cursor, index, dir, wanted))
		return cs_entry_decode(out, cursor.value.data, cursor.value.length);
	return find_in_tree(&cursor, index, dir, wanted, out);
}

int cs_index_locate(const struct cs_index *index, const char *path, struct cs_entry *out,
		    uint64_t *position)
{
	struct cs_btree_cursor cursor;
	uint64_t dir = CS_ROOT_ID;
	struct cs_bytes name;
	int rc;

	/* A directory's id follows from its path, so only the last name has to be looked up. */
	for (const char *slash = strchr(path, '/'); slash; slash = strchr(path, '/')) {
		dir = cs_child_id(dir, path, slash - path);
		path = slash + 1;
	}
	name = (struct cs_bytes){ .data = path, .length = strlen(path) };
	rc = find_in_tree(&cursor, index, dir, name, out);
	*position = rc == 0 ? cs_btree_tell(&cursor) : 0;
	return rc;
}

/*
 * Finishes a step of a scan, given the result `rc` of moving its cursor. It moves past any key that
 * only heads a directory, and decodes the name that follows. Returns as cs_scan_next() does.
 */
static int load_name(struct cs_scan *scan, int rc)
{
	for (; rc > 0; rc = cs_btree_next(&scan->cursor)) {
		const struct cs_bytes key = scan->cursor.key;
		const struct cs_bytes value = scan->cursor.value;

		if (key.length < CS_KEY_HEAD || key.length > CS_KEY_MAX)
			return -EBADMSG;
		if (scan->only_dir && cs_key_dir(key) != scan->only_dir)
			return 0;
		if (key.length > CS_KEY_HEAD) {
			scan->name = cs_key_name(key);
			rc = cs_entry_decode(&scan->entry, value.data, value.length);
			return rc < 0 ? rc : 1;
		}
		scan->dir_path = value;
	}
	return rc;
}

static int seek_dir(struct cs_scan *scan, const struct cs_index *index, uint64_t dir)
{
	char buffer[CS_KEY_MAX];
	const struct cs_bytes key = cs_key_make(buffer, dir, "", 0);

	return load_name(scan, cs_btree_seek(&scan->cursor, &index->tree, key));
}

int cs_scan_all(struct cs_scan *scan, const struct cs_index *index)
{
	scan->only_dir = 0;
	scan->dir_path = (struct cs_bytes){ .data = "", .length = 0 };
	/* The root has the lowest id of any directory. */
	return seek_dir(scan, index, CS_ROOT_ID);
}

int cs_scan_dir(struct cs_scan *scan, const struct cs_index *index, uint64_t dir, uint64_t position)
{
	scan->only_dir = dir;
	if (position == 0)
		return seek_dir(scan, index, dir);
	return load_name(scan, cs_btree_resume(&scan->cursor, &index->tree, position));
}

int cs_scan_next(struct cs_scan *scan)
{
	return load_name(scan, cs_btree_next(&scan->cursor));
}

uint64_t cs_scan_tell(const struct cs_scan *scan)
{
	return cs_btree_tell(&scan->cursor);
}
