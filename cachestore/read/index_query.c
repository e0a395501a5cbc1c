/*
 * Checks a whole index, and spells out the path of a name. A key has only its directory's id, so
 * the path comes from the item that heads that directory's names.
 */
#include "cachestore/read/index_query.h"

#include <errno.h>

#include "cachestore/host/base/format.h"
#include "cachestore/host/base/hash.h"
#include "cachestore/host/base/key.h"

int cs_index_verify(const struct cs_index *index)
{
	struct cs_disk_trailer trailer;
	const size_t body_length = index->map_length - sizeof(trailer);

	memcpy(&trailer, index->tree.map + body_length, sizeof(trailer));
	if (cs_hash(index->tree.map, body_length, 0) != trailer.body_checksum)
		return -EBADMSG;
	return 0;
}

int cs_index_at(const struct cs_index *index, uint64_t position, struct cs_entry *out,
		char path[PATH_MAX])
{
	struct cs_btree_cursor cursor;
	char key[CS_KEY_MAX];
	struct cs_scan scan;
	struct cs_bytes head;

	if (cs_btree_peek(&cursor, &index->tree, position) <= 0 ||
	    cursor.key.length <= CS_KEY_HEAD ||
	    cs_entry_decode(out, cursor.value.data, cursor.value.length) < 0)
		return -EBADMSG;
	if (!path)
		return 0;

	scan.name = cs_key_name(cursor.key);
	head = cs_key_make(key, cs_key_dir(cursor.key), "", 0);
	if (cs_btree_seek(&cursor, &index->tree, head) <= 0 ||
	    cs_bytes_compare(cursor.key, head) != 0)
		return -EBADMSG;
	scan.dir_path = cursor.value;
	return cs_scan_path(&scan, path);
}

int cs_scan_path(const struct cs_scan *scan, char path[PATH_MAX])
{
	size_t dir_length = scan->dir_path.length;

	if (dir_length + (dir_length > 0) + scan->name.length >= PATH_MAX)
		return -EBADMSG;
	path = mempcpy(path, scan->dir_path.data, dir_length);
	if (dir_length > 0)
		*path++ = '/';
	*(char *)mempcpy(path, scan->name.data, scan->name.length) = '\0';
	return 0;
}
