/* Puts blocks of rows into a new LMDB file, and then appends the hash table and the tail to it. */
#include "cachestore/indexer/layer_writer.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include "cachestore/indexer/hash_index_writer.h"
#include "cachestore/util/fs.h"

int cs_layer_writer_open(struct cs_layer_writer *writer, const struct cs_dataset *dataset,
			 uint64_t generation, uint64_t bytes)
{
	char path[CS_PATH_MAX];
	int rc;

	*writer = (struct cs_layer_writer){
		.dataset = dataset,
		.tail.layer.salt = cs_hash(&generation, sizeof(generation), dataset->seed),
		.tail.trailer.header = cs_header_make(CS_MAGIC_INDEX, dataset->uuid),
		.tail.trailer.generation = generation,
	};
	cs_path(path, "%s/" CS_DIR_SCRATCH "/" CS_FILE_INDEX, dataset->dir);
	rc = cs_lmdb_builder_open(&writer->lmdb, path, bytes);
	if (rc < 0)
		return rc;
	writer->blocks = cs_block_builder_open(cs_lmdb_builder_page_size(&writer->lmdb),
					       writer->tail.layer.salt);
	return writer->blocks ? 0 : -ENOMEM;
}

void cs_layer_writer_close(struct cs_layer_writer *writer)
{
	cs_lmdb_builder_close(&writer->lmdb);
	cs_block_builder_close(writer->blocks);
	writer->blocks = NULL;
}

static int put_block(struct cs_layer_writer *writer)
{
	const uint64_t number = writer->tail.layer.blocks;
	const uint32_t stored_number = htobe32(number);
	const struct cs_bytes key = {
		.data = (const char *)&stored_number,
		.length = sizeof(stored_number),
	};

	if (number > UINT32_MAX)
		return -EFBIG;
	writer->tail.layer.blocks++;
	return cs_lmdb_builder_put(&writer->lmdb, key,
				   cs_block_builder_finish(writer->blocks, number), true);
}

int cs_layer_writer_put(struct cs_layer_writer *writer, struct cs_bytes key, struct cs_bytes value)
{
	int rc = cs_block_builder_add(writer->blocks, key, value);

	if (rc == 0) {
		rc = put_block(writer);
		if (rc == 0)
			rc = cs_block_builder_add(writer->blocks, key, value);
	}
	writer->tail.layer.rows++;
	return rc < 0 ? rc : 0;
}

/* Appends the hash table to the tree, which ends at *end, and moves *end past the table. */
static int append_hash_table(struct cs_layer_writer *writer, int fd, uint64_t *end)
{
	struct cs_disk_tail *tail = &writer->tail;
	const size_t tree_length = *end;
	void *map = mmap(NULL, tree_length + CS_BLOCK_OVERREAD, PROT_READ, MAP_SHARED, fd, 0);
	struct cs_layer layer = { .stored = tail->layer };
	char scratch[CS_PATH_MAX];
	int rc;

	if (map == MAP_FAILED)
		return -errno;
	/* This fails if liblmdb has written a format that our own reader does not know. */
	rc = cs_btree_init(&layer.tree, map, tree_length);
	/* The table will take at least the bytes that reading the last block may touch. */
	if (rc == 0 && ftruncate(fd, (off_t)(tree_length + CS_BLOCK_OVERREAD)) != 0)
		rc = -errno;
	if (rc == 0) {
		tail->trailer.tree_length = tree_length;
		tail->trailer.meta_checksum = cs_btree_meta_checksum(&layer.tree);
		cs_path(scratch, "%s/" CS_DIR_SCRATCH, writer->dataset->dir);
		rc = cs_hash_index_write(&layer, scratch, fd, end);
		tail->layer.buckets = layer.stored.buckets;
	}
	munmap(map, tree_length + CS_BLOCK_OVERREAD);
	return rc;
}

/* The body's checksum covers the first part of the tail, so that is written first. */
static int append_tail(struct cs_disk_tail *tail, int fd, uint64_t end)
{
	const uint64_t body_length = end + sizeof(tail->layer);
	const int rc = cs_append_at(fd, &tail->layer, sizeof(tail->layer), end);
	void *map;

	if (rc < 0)
		return rc;
	map = mmap(NULL, body_length, PROT_READ, MAP_SHARED, fd, 0);
	if (map == MAP_FAILED)
		return -errno;
	tail->trailer.body_checksum = cs_hash(map, body_length, 0);
	munmap(map, body_length);
	tail->trailer.checksum = cs_tail_checksum(tail);
	return cs_append_at(fd, &tail->trailer, sizeof(tail->trailer), body_length);
}

int cs_layer_writer_finish(struct cs_layer_writer *writer, const char *destination)
{
	int rc = put_block(writer);
	uint64_t end;
	int fd;

	if (rc == 0)
		rc = cs_lmdb_builder_finish(&writer->lmdb);
	if (rc < 0)
		return rc;
	fd = cs_open(writer->lmdb.path, O_RDWR);
	if (fd < 0)
		return fd;
	end = lseek(fd, 0, SEEK_END);
	rc = cs_permissions_like_parent(fd, destination);
	if (rc == 0)
		rc = append_hash_table(writer, fd, &end);
	if (rc == 0)
		rc = append_tail(&writer->tail, fd, end);
	return cs_sync_close(fd, rc);
}
