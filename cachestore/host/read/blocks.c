/* Reads the tables of large files. cachestore/write/table_writer.c writes them. */
#include "cachestore/host/read/blocks.h"

#include <errno.h>
#include <string.h>

#include "cachestore/host/base/io.h"
#include "cachestore/host/base/sys.h"

/* With this seed, the right bytes in the wrong dataset, file or position do not match. */
static uint64_t seed_at(const struct cs_table *table, uint64_t offset)
{
	const uint64_t position[] = { table->id, table->size, offset };

	return cs_hash(position, sizeof(position), table->seed);
}

struct cs_table cs_table_of(const struct cs_dataset *dataset, const struct cs_entry *entry)
{
	return (struct cs_table){
		.fd = -1,
		.seed = dataset->seed,
		.id = entry->id,
		.size = entry->size,
	};
}

static int check_head(const struct cs_table *table, const struct cs_dataset *dataset)
{
	struct cs_disk_table head;
	struct stat st;
	const int rc = cs_read_at(table->fd, &head, sizeof(head), 0);

	if (rc < 0)
		return rc;
	/* The dataset's own header has been accepted, so an unknown version here is damage too. */
	if (cs_header_check(&head.header, CS_MAGIC_TABLE, dataset->uuid) < 0)
		return -EBADMSG;
	if (head.id != table->id || head.size != table->size)
		return -EBADMSG;
	sys_fstat(table->fd, &st);
	return (uint64_t)st.st_size == cs_table_size(table->size) ? 0 : -EBADMSG;
}

int cs_table_open(struct cs_table *out, const struct cs_dataset *dataset,
		  const struct cs_entry *entry)
{
	char path[CS_PATH_MAX];
	const int fd = cs_open(cs_large_path(path, dataset, CS_DIR_TABLES, entry->id), O_RDONLY);
	int rc;

	*out = cs_table_of(dataset, entry);
	if (fd < 0)
		return fd;
	out->fd = fd;
	rc = check_head(out, dataset);
	if (rc < 0)
		cs_table_close(out);
	return rc;
}

void cs_table_close(struct cs_table *table)
{
	if (table->fd >= 0)
		SYS(close, table->fd);
	table->fd = -1;
}

uint64_t cs_table_seal(const struct cs_table *table, const struct cs_disk_span *span,
		       uint64_t offset)
{
	const uint64_t start = offset - offset % CS_SPAN_SIZE;

	return cs_hash(span, offsetof(struct cs_disk_span, seal), seed_at(table, start));
}

int cs_table_judge(const struct cs_table *table, const struct cs_disk_span *span, uint64_t offset)
{
	static const struct cs_disk_span absent;

	if (memcmp(span, &absent, sizeof(absent)) == 0)
		return -ENODATA;
	return span->seal == cs_table_seal(table, span, offset) ? 0 : -EBADMSG;
}

int cs_table_get(const struct cs_table *table, uint64_t offset, struct cs_disk_span *out)
{
	const int rc = cs_read_at(table->fd, out, sizeof(*out), cs_table_position(offset));

	return rc < 0 ? rc : cs_table_judge(table, out, offset);
}

uint64_t cs_table_block_checksum(const struct cs_table *table, const void *data, size_t length,
				 uint64_t offset)
{
	return cs_hash(data, length, seed_at(table, offset));
}

int cs_table_check(const struct cs_table *table, const struct cs_disk_span *span, const void *data,
		   size_t length, uint64_t offset)
{
	for (size_t done = 0; done < length; done += CS_BLOCK_SIZE) {
		const char *block = (const char *)data + done;
		const size_t block_length = MIN(length - done, CS_BLOCK_SIZE);
		const uint64_t at = offset + done;
		const uint64_t expected = span->blocks[at % CS_SPAN_SIZE / CS_BLOCK_SIZE];

		if (cs_table_block_checksum(table, block, block_length, at) != expected)
			return -EBADMSG;
	}
	return 0;
}

int cs_table_read(const struct cs_table *table, const struct cs_disk_span *span, int fd, void *data,
		  size_t length, uint64_t offset)
{
	const int rc = cs_read_at(fd, data, length, offset);

	return rc < 0 ? rc : cs_table_check(table, span, data, length, offset);
}
