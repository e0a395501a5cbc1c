/*
 * Verifies an index, and builds the paths of its names. A name's key has only the id of its
 * directory. The directory's path comes from its header, which is the key that has that id alone.
 */
#include "cachestore/read/index_query.h"

#include <errno.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "cachestore/host/base/format.h"
#include "cachestore/host/base/hash.h"

static int verify_layer(const char *map, size_t length)
{
	struct cs_disk_trailer trailer;
	const size_t body_length = length - sizeof(trailer);

	memcpy(&trailer, map + body_length, sizeof(trailer));
	if (cs_hash(map, body_length, 0) != trailer.body_checksum)
		return -EBADMSG;
	return 0;
}

int cs_index_verify(const struct cs_index *index)
{
	const struct cs_layer *base = &index->base, *delta = &index->delta;

	if (cs_index_has_delta(index) && verify_layer(delta->tree.map, delta->length) < 0)
		return -EBADMSG;
	return verify_layer(base->tree.map, base->length);
}

int cs_index_verify_file(int fd)
{
	struct stat st;
	void *map;
	int rc;

	if (fstat(fd, &st) != 0)
		return -errno;
	map = mmap(NULL, st.st_size, PROT_READ, MAP_SHARED, fd, 0);
	if (map == MAP_FAILED)
		return -errno;
	rc = verify_layer(map, st.st_size);
	munmap(map, st.st_size);
	return rc;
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

static int path_of_name(const struct cs_index *index, uint64_t dir, struct cs_bytes name,
			char path[PATH_MAX])
{
	const struct cs_bytes no_name = { .data = "", .length = 0 };
	struct cs_scan header;

	if (cs_scan_seek(&header, index, dir, no_name) <= 0)
		return -EBADMSG;
	if (header.dir != dir || header.name.length > 0)
		return -EBADMSG;
	return join_path(path, header.dir_path, name);
}

int cs_index_at(const struct cs_index *index, uint64_t position, struct cs_entry *out,
		char path[PATH_MAX])
{
	struct cs_scan scan;

	if (cs_scan_peek(&scan, index, position) <= 0 || scan.name.length == 0)
		return -EBADMSG;
	*out = scan.entry;
	return path ? path_of_name(index, scan.dir, scan.name, path) : 0;
}

int cs_scan_path(const struct cs_scan *scan, char path[PATH_MAX])
{
	return join_path(path, scan->dir_path, scan->name);
}
