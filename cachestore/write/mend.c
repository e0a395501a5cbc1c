/* Overwrites the damaged blocks of a large file, and leaves its mode and times as they were. */
#include "cachestore/write/mend.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

#include "cachestore/host/base/io.h"
#include "cachestore/write/large_writer.h"

struct stored_span {
	const struct cs_entry *entry;
	bool is_partial;
	struct cs_table table;
	struct cs_disk_span record;
	int fd; /* on the large file, for reading */
	char path[CS_PATH_MAX];
};

/* A complete file is read-only, and jobs recognize it by its mode, so that changes only briefly. */
static int open_for_writing(const struct stored_span *span)
{
	struct stat st;
	int fd = cs_open(span->path, O_WRONLY);

	if (fd != -EACCES)
		return fd;
	if (fstat(span->fd, &st) != 0 || fchmod(span->fd, (st.st_mode & ALLPERMS) | S_IWUSR) != 0)
		return -errno;
	fd = cs_open(span->path, O_WRONLY);
	fchmod(span->fd, st.st_mode & ALLPERMS);
	return fd;
}

/* If this is killed, the next fill that takes an inventory restores the label. */
static int overwrite(const struct stored_span *span, const char *data, size_t length,
		     uint64_t offset)
{
	const int fd = open_for_writing(span);
	int rc;

	if (fd < 0)
		return fd;
	rc = cs_write_at(fd, data, length, offset);
	if (!span->is_partial)
		cs_large_restore_label(fd, span->entry);
	return cs_sync_close(fd, rc);
}

static int mend_block(const struct stored_span *span, char *buffer, const char *data,
		      uint64_t offset)
{
	const size_t length = MIN(span->table.size - offset, CS_BLOCK_SIZE);
	int rc = cs_table_read(&span->table, &span->record, span->fd, buffer, length, offset);

	if (rc != -EBADMSG && rc != -EIO)
		return rc;
	/* If the listing has no versions, the source may have sent other bytes than were stored. */
	rc = cs_table_check(&span->table, &span->record, data, length, offset);
	if (rc == 0)
		rc = overwrite(span, data, length, offset);
	return rc == 0 ? 0 : -EBADMSG;
}

static int mend_blocks(const struct stored_span *span, const char *data, uint64_t offset)
{
	const size_t length = cs_span_length(span->table.size, offset);
	char *buffer = malloc(CS_BLOCK_SIZE);
	int rc = buffer ? 0 : -ENOMEM;

	for (size_t at = 0; rc == 0 && at < length; at += CS_BLOCK_SIZE)
		rc = mend_block(span, buffer, data + at, offset + at);
	free(buffer);
	return rc;
}

int cs_mend_span(const struct cs_dataset *dataset, const struct cs_entry *entry, bool is_partial,
		 const char *data, uint64_t offset)
{
	struct stored_span span = { .entry = entry, .is_partial = is_partial };
	int rc = -ENODATA;

	cs_large_path(span.path, dataset, is_partial ? CS_DIR_PARTIAL : CS_DIR_LARGE, entry->id);
	span.fd = is_partial ? cs_large_open_partial(dataset, entry)
			     : cs_large_open(dataset, entry, O_CLOEXEC);
	if (span.fd < 0)
		return span.fd;
	if (cs_table_open(&span.table, dataset, entry) == 0 &&
	    cs_table_get(&span.table, offset, &span.record) == 0)
		rc = mend_blocks(&span, data, offset);
	cs_table_close(&span.table);
	close(span.fd);
	return rc;
}
