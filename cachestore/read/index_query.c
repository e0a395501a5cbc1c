/*
 * Verifies an index, and builds the paths of its names. A name's key has only the id of its
 * directory. The directory's path comes from its header, which is the key that has that id alone.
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

/* Joins a directory's path, which is empty for the root, and a name. */
static int join_path(char path[PATH_MAX], struct cs_bytes dir, struct cs_bytes name)
{
	const size_t slash_length = dir.length > 0 ? 1 : 0;
	char *end;

	if (dir.length + slash_length + name.length >= PATH_MAX)
		return -EBADMSG;
	end = mempcpy(path, dir.data, dir.length);
	if (slash_length > 0)
		*end++ = '/';
	end = mempcpy(end, name.data, name.length);
	*end = '\0';
	return 0;
}

static int path_of_key(const struct cs_index *index, struct cs_bytes key, char path[PATH_MAX])
{
	char buffer[CS_KEY_MAX];
	const struct cs_bytes header_key = cs_key_make(buffer, cs_key_dir(key), "", 0);
	struct cs_btree_cursor header;

	if (cs_btree_seek(&header, &index->tree, header_key) <= 0)
		return -EBADMSG;
	if (cs_bytes_compare(header.key, header_key) != 0)
		return -EBADMSG;
	return join_path(path, header.value, cs_key_name(key));
}

int cs_index_at(const struct cs_index *index, uint64_t position, struct cs_entry *out,
		char path[PATH_MAX])
{
	struct cs_btree_cursor cursor;

	if (cs_btree_peek(&cursor, &index->tree, position) <= 0)
		return -EBADMSG;
	if (cursor.key.length <= CS_KEY_HEAD)
		return -EBADMSG;
	if (cs_entry_decode(out, cursor.value.data, cursor.value.length) < 0)
		return -EBADMSG;
	return path ? path_of_key(index, cursor.key, path) : 0;
}

int cs_scan_path(const struct cs_scan *scan, char path[PATH_MAX])
{
	return join_path(path, scan->dir_path, scan->name);
}
