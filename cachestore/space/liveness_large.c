/* The part of the inventory that looks at large files, be they complete or partial. */
#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#include "cachestore/space/large_usage.h"
#include "cachestore/space/liveness.h"
#include "cachestore/write/drive_files.h"
#include "cachestore/write/large_files.h"
#include "cachestore/write/large_writer.h"
#include "cachestore/write/partial.h"

static int add_partial_id(const char *path, const char *name, void *ids)
{
	(void)path;
	cs_id_set_assign(ids, cs_large_id_of(name), true);
	return 0;
}

int cs_liveness_list_partial(struct cs_liveness *liveness)
{
	int rc;

	cs_id_set_release(&liveness->partial);
	if (!liveness->slots->writable)
		return 0;
	rc = cs_id_set_init(&liveness->partial, liveness->index->next_id);
	if (rc < 0)
		return rc;
	return cs_drive_each(liveness->slots->dataset, CS_DIR_PARTIAL, add_partial_id,
			     &liveness->partial);
}

static uint64_t disk_bytes_of(int fd)
{
	struct stat st;

	return fstat(fd, &st) == 0 ? (uint64_t)st.st_blocks * S_BLKSIZE : 0;
}

static bool lacks_table(const struct cs_liveness *liveness, const struct cs_entry *entry)
{
	struct cs_table table;
	int rc;

	if (!liveness->slots->writable)
		return false;
	rc = cs_table_open(&table, liveness->slots->dataset, entry);
	cs_table_close(&table);
	return rc == -ENOENT || rc == -EBADMSG || rc == -EIO;
}

int cs_liveness_examine_complete(const struct cs_liveness *liveness, const struct cs_entry *entry,
				 struct cs_liveness_large *out)
{
	const int fd = cs_large_open(liveness->slots->dataset, entry, O_CLOEXEC);

	if (fd == -ENOENT || fd == -EBADMSG || fd == -EIO)
		return 0;
	if (fd < 0)
		return fd;
	/* The agent may have been killed as it mended the file. */
	if (liveness->slots->writable)
		cs_large_restore_label(fd, entry);
	*out = (struct cs_liveness_large){
		.size = MIN(disk_bytes_of(fd), entry->size),
		.exposed = cs_liveness_is_exposed(liveness, fd),
		.lacks_table = lacks_table(liveness, entry),
	};
	close(fd);
	return 1;
}

/* A writer that was killed may have left spans that it had not committed, or had only allocated. */
static int free_lost_spans(const struct cs_dataset *dataset, const struct cs_partial *partial)
{
	char path[CS_PATH_MAX];
	const int rc = cs_large_usage_forget(dataset);
	int fd;

	if (rc < 0)
		return rc;
	fd = open(cs_large_path(path, dataset, CS_DIR_PARTIAL, partial->table.id),
		  O_WRONLY | O_CLOEXEC);
	/* If the drive has become read-only, the space merely stays in use. */
	if (fd < 0)
		return 0;
	cs_spans_punch_others(&partial->spans, fd, partial->table.size);
	close(fd);
	return 0;
}

int cs_liveness_examine_partial(const struct cs_liveness *liveness, const struct cs_entry *entry,
				struct cs_liveness_large *out)
{
	const struct cs_dataset *dataset = liveness->slots->dataset;
	struct cs_partial partial;
	int rc = cs_partial_open(&partial, dataset, entry);

	if (rc == 0)
		rc = free_lost_spans(dataset, &partial);
	if (rc == 0)
		*out = (struct cs_liveness_large){
			.size = MIN(disk_bytes_of(partial.fd), partial.spans.bytes),
			.lacking = entry->size - partial.spans.bytes,
			.exposed = cs_liveness_is_exposed(liveness, partial.fd),
			.is_partial = true,
		};
	cs_partial_close(&partial);
	if (rc == -ENOENT || rc == -EBADMSG)
		return 0;
	return rc < 0 ? rc : 1;
}
