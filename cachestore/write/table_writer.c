/* Writes a table record by record as its file arrives, or all at once from a complete file. */
#include "cachestore/write/table_writer.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

#include "cachestore/host/base/io.h"
#include "cachestore/write/large_files.h"

int cs_table_create(struct cs_table *out, const char *path, const struct cs_dataset *dataset,
		    const struct cs_entry *entry)
{
	const struct cs_disk_table head = {
		.header = cs_header_make(CS_MAGIC_TABLE, dataset->uuid),
		.id = entry->id,
		.size = entry->size,
	};
	const int fd = cs_open(path, O_RDWR | O_CREAT | O_EXCL);

	*out = cs_table_of(dataset, entry);
	if (fd < 0)
		return fd;
	out->fd = fd;
	if (ftruncate(fd, (off_t)cs_table_size(entry->size)) != 0)
		return -errno;
	return cs_write_at(fd, &head, sizeof(head), 0);
}

struct cs_disk_span cs_table_describe(const struct cs_table *table, const char *data,
				      uint64_t offset)
{
	const size_t length = cs_span_length(table->size, offset);
	struct cs_disk_span span = {
		.checksum = cs_checksum(table->seed, table->id, offset, data, length),
	};

	for (size_t at = 0; at < length; at += CS_BLOCK_SIZE) {
		const size_t block_length = MIN(length - at, CS_BLOCK_SIZE);

		span.blocks[at / CS_BLOCK_SIZE] =
			cs_table_block_checksum(table, data + at, block_length, offset + at);
	}
	return span;
}

int cs_table_put(const struct cs_table *table, struct cs_disk_span span, uint64_t offset)
{
	span.seal = cs_table_seal(table, &span, offset);
	return cs_write_at(table->fd, &span, sizeof(span), cs_table_position(offset));
}

static int build_span(struct cs_table_build *build, const struct cs_table *table, char *buffer,
		      uint64_t offset)
{
	struct cs_disk_span span;
	int rc;

	if (build->should_stop && build->should_stop(build->arg))
		return -EINTR;
	rc = cs_read_at(build->fd, buffer, cs_span_length(table->size, offset), offset);
	if (rc < 0)
		return rc == -EIO ? -EBADMSG : rc;
	span = cs_table_describe(table, buffer, offset);
	span.seen = build->seen;
	build->checksum += span.checksum;
	return cs_table_put(table, span, offset);
}

static char *path_in(char path[CS_PATH_MAX], const struct cs_table_build *build, unsigned drive,
		     const char *dir)
{
	return cs_large_path_on(path, build->dataset, drive, dir, build->entry->id);
}

int cs_table_build(struct cs_table_build *build, unsigned drive)
{
	char *buffer = malloc(CS_SPAN_SIZE);
	char path[CS_PATH_MAX];
	struct cs_table table;
	int rc;

	if (!buffer)
		return -ENOMEM;
	build->checksum = 0;
	path_in(path, build, drive, CS_DIR_SCRATCH);
	rc = cs_table_create(&table, path, build->dataset, build->entry);
	for (uint64_t at = 0; rc == 0 && at < table.size; at += CS_SPAN_SIZE)
		rc = build_span(build, &table, buffer, at);
	if (table.fd >= 0)
		rc = cs_sync_close(table.fd, rc);
	if (rc < 0)
		unlink(path);
	free(buffer);
	return rc;
}

int cs_table_install(const struct cs_table_build *build, unsigned drive, bool shared)
{
	char from[CS_PATH_MAX], to[CS_PATH_MAX];
	int rc = cs_large_remove_from(build->dataset, CS_DIR_TABLES, build->entry->id);

	path_in(from, build, drive, CS_DIR_SCRATCH);
	path_in(to, build, drive, CS_DIR_TABLES);
	if (rc == 0 && shared && chmod(from, CS_WRITABLE_SHARED_MODE) != 0)
		rc = -errno;
	if (rc == 0)
		rc = cs_rename(from, to, 0);
	if (rc < 0)
		unlink(from);
	return rc;
}

void cs_table_discard(const struct cs_table_build *build, unsigned drive)
{
	char path[CS_PATH_MAX];

	unlink(path_in(path, build, drive, CS_DIR_SCRATCH));
}
