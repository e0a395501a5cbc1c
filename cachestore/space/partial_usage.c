/* Counts the bytes of partial files by their tables, since a stored span may take no space. */
#include "cachestore/space/partial_usage.h"

#include "cachestore/write/drive_files.h"
#include "cachestore/write/partial.h"

static int stop_at_first(const char *path, const char *name, void *arg)
{
	(void)path, (void)name, (void)arg;
	return 1;
}

bool cs_partial_any(const struct cs_dataset *dataset)
{
	return cs_drive_each(dataset, CS_DIR_PARTIAL, stop_at_first, NULL) > 0;
}

uint64_t cs_partial_bytes(const struct cs_dataset *dataset, const struct cs_entry *entry)
{
	struct cs_partial partial;
	uint64_t bytes = 0;

	if (!S_ISREG(entry->mode) || entry->size < CS_LARGE_MIN)
		return 0;
	if (cs_partial_open(&partial, dataset, entry) == 0)
		bytes = partial.spans.bytes;
	cs_partial_close(&partial);
	return bytes;
}

uint64_t cs_partial_total(const struct cs_dataset *dataset, const struct cs_index *index)
{
	struct cs_id_set counted;
	struct cs_scan scan;
	uint64_t total = 0;

	if (!cs_partial_any(dataset) || cs_id_set_init(&counted, index->next_id) < 0)
		return 0;
	for (int rc = cs_scan_all(&scan, index); rc > 0; rc = cs_scan_next(&scan))
		if (S_ISREG(scan.entry.mode) && cs_id_set_assign(&counted, scan.entry.id, true))
			total += cs_partial_bytes(dataset, &scan.entry);
	cs_id_set_release(&counted);
	return total;
}
