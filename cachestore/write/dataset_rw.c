#include "cachestore/write/dataset_rw.h"

#include "cachestore/write/drive_files.h"

int cs_dataset_rw_open(struct cs_dataset_rw *shelf, const struct cs_cache *cache, const char *name)
{
	int rc;

	shelf->index = (struct cs_index){ 0 };
	shelf->slots = (struct cs_slots){ 0 };
	rc = cs_dataset_read(&shelf->dataset, cache, name)
		     ?: cs_index_open(&shelf->index, &shelf->dataset);
	if (rc == 0)
		rc = cs_drives_prepare(&shelf->dataset);
	return rc ?: cs_slots_open(&shelf->slots, &shelf->dataset, shelf->index.next_id, true);
}

void cs_dataset_rw_close(struct cs_dataset_rw *shelf)
{
	cs_slots_close(&shelf->slots);
	cs_index_close(&shelf->index);
}
