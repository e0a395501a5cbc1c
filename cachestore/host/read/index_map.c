/*
 * Opens and closes an index. Each of its files ends with a tail that describes it, and a delta's
 * tail names its base.
 *
 * A base and its delta are mapped one after the other, into a single range of addresses. So the
 * rest of Larder, and above all the shim's SIGBUS handler, deals with one mapping for each index.
 */
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <sys/mman.h>

#include "cachestore/host/base/io.h"
#include "cachestore/host/base/key.h"
#include "cachestore/host/base/mapping.h"
#include "cachestore/host/base/sys.h"
#include "cachestore/host/read/index.h"

/* A delta is mapped at a multiple of this, which is a multiple of every system's page size. */
#define DELTA_ALIGNMENT (UINT64_C(256) << 10)
/* A fill may replace the index and remove its base while it is opened, but hardly so many times. */
#define OPEN_ATTEMPTS 4

struct index_file {
	int fd;
	struct stat st;
	struct cs_disk_tail tail;
};

/* Reads and checks the tail of `file->fd`. In version 1, the result's `layer` is zeros. */
static int read_tail(struct index_file *file, const struct cs_dataset *dataset)
{
	struct cs_disk_tail *tail = &file->tail;
	int rc = sys_fstat(file->fd, &file->st);

	if (rc < 0)
		return rc;
	if (file->st.st_size <= (off_t)sizeof(*tail))
		return -EBADMSG;
	rc = cs_read_at(file->fd, tail, sizeof(*tail), file->st.st_size - sizeof(*tail));
	if (rc == 0)
		rc = cs_header_check(&tail->trailer.header, CS_MAGIC_INDEX, dataset->uuid);
	if (rc != 0)
		return rc;
	if (cs_tail_checksum(tail) != tail->trailer.checksum)
		return -EBADMSG;
	if (tail->trailer.tree_length > file->st.st_size - sizeof(*tail))
		return -EBADMSG;
	if (tail->trailer.header.version == CS_VERSION_1)
		tail->layer = (struct cs_disk_layer){ 0 };
	return 0;
}

static int load_layer(struct cs_layer *layer, const char *map, const struct index_file *file)
{
	const struct cs_disk_trailer *trailer = &file->tail.trailer;

	if (cs_btree_init(&layer->tree, map, trailer->tree_length) < 0)
		return -EBADMSG;
	if (cs_btree_meta_checksum(&layer->tree) != trailer->meta_checksum)
		return -EBADMSG;
	layer->length = file->st.st_size;
	layer->snapshot_id = trailer->checksum;
	if (trailer->header.version == CS_VERSION_1)
		return 0;
	return cs_layer_init(layer, &file->tail.layer);
}

static int map_range(struct cs_index *index, int fd, size_t length)
{
	void *map;
	const int rc = cs_mapping_make(&map, fd, length, PROT_READ);

	if (rc < 0)
		return rc;
	index->map = map;
	index->map_length = length;
	return 0;
}

static int map_whole(struct cs_index *index, const struct index_file *file)
{
	const int rc = map_range(index, file->fd, file->st.st_size);

	return rc < 0 ? rc : load_layer(&index->base, index->map, file);
}

static int map_both(struct cs_index *index, const struct index_file *base,
		    const struct index_file *delta)
{
	const size_t delta_at = roundup(base->st.st_size, DELTA_ALIGNMENT);
	/* The base is mapped past its end, which reserves the addresses for the delta. */
	int rc = map_range(index, base->fd, delta_at + delta->st.st_size);
	long mapped;

	if (rc < 0)
		return rc;
	mapped = SYS(mmap, index->map + delta_at, delta->st.st_size, PROT_READ,
		     MAP_SHARED | MAP_FIXED, delta->fd, 0);
	if (mapped < 0)
		return (int)mapped;
	rc = load_layer(&index->base, index->map, base);
	return rc < 0 ? rc : load_layer(&index->delta, index->map + delta_at, delta);
}

char *cs_index_base_path(char path[CS_PATH_MAX], const struct cs_dataset *dataset,
			 uint64_t snapshot_id)
{
	return cs_path(path, "%s/" CS_FILE_BASE_PREFIX "%016" PRIx64, dataset->dir, snapshot_id);
}

static int map_delta(struct cs_index *index, const struct cs_dataset *dataset,
		     const struct index_file *delta)
{
	const uint64_t base_id = delta->tail.layer.base_id;
	char path[CS_PATH_MAX];
	struct index_file base;
	int rc;

	base.fd = cs_open(cs_index_base_path(path, dataset, base_id), O_RDONLY);
	if (base.fd < 0)
		return base.fd == -ENOENT ? -ESTALE : base.fd;
	rc = read_tail(&base, dataset);
	/* The delta vouches for its base, so even an unknown version there is damage. */
	if (rc == -EPROTO || (rc == 0 && base.tail.trailer.checksum != base_id))
		rc = -EBADMSG;
	if (rc == 0)
		rc = map_both(index, &base, delta);
	SYS(close, base.fd);
	return rc;
}

static int describe(struct cs_index *index, const struct index_file *file)
{
	const struct cs_disk_trailer *trailer = &file->tail.trailer;
	char key[CS_KEY_MAX];
	const struct cs_bytes root = cs_key_name(cs_key_root(key));

	index->version = trailer->header.version;
	index->owner = file->st.st_uid;
	index->written_at = file->st.st_mtime;
	index->generation = trailer->generation;
	index->snapshot_id = trailer->checksum;
	index->next_id = trailer->next_id;
	index->totals.files = trailer->files;
	index->totals.directories = trailer->directories;
	index->totals.bytes = trailer->bytes;
	memcpy(index->totals.digest, trailer->digest, sizeof(trailer->digest));
	return cs_index_find(index, 0, root.data, root.length, &index->root) < 0 ? -EBADMSG : 0;
}

int cs_index_map(struct cs_index *index, const struct cs_dataset *dataset, int fd)
{
	struct index_file file = { .fd = fd };
	int rc = read_tail(&file, dataset);

	*index = (struct cs_index){ 0 };
	if (rc != 0)
		return rc;
	if (file.tail.layer.base_id != 0)
		rc = map_delta(index, dataset, &file);
	else
		rc = map_whole(index, &file);
	if (rc == 0)
		rc = describe(index, &file);
	if (rc != 0)
		cs_index_close(index);
	return rc;
}

int cs_index_read_base_id(const struct cs_dataset *dataset, int fd, uint64_t *base_id)
{
	struct index_file file = { .fd = fd };
	const int rc = read_tail(&file, dataset);

	*base_id = rc == 0 ? file.tail.layer.base_id : 0;
	return rc;
}

static int open_once(struct cs_index *index, const struct cs_dataset *dataset)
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

int cs_index_open(struct cs_index *index, const struct cs_dataset *dataset)
{
	for (int attempt = 0; attempt < OPEN_ATTEMPTS; attempt++) {
		const int rc = open_once(index, dataset);

		if (rc != -ESTALE)
			return rc;
	}
	return -EBADMSG;
}

void cs_index_close(struct cs_index *index)
{
	if (index->map_length)
		SYS(munmap, index->map, index->map_length);
	index->map_length = 0;
}
