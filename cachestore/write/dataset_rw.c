#include "cachestore/write/dataset_rw.h"

#include "cachestore/write/drive_files.h"

int cs_dataset_rw_open(struct cs_dataset_rw *rw, const struct cs_cache *cache, const char *name)
{
	int rc;

	rw->index = (struct cs_index){ 0 };
	rw->slots = (struct cs_slots){ 0 };
	rc = cs_dataset_read(&rw->dataset, cache, name) ?: cs_index_open(&rw->index, &rw->dataset);
	if (rc == 0)
		rc = cs_drives_prepare(&rw->dataset);
	return rc ?: cs_slots_open(&rw->slots, &rw->dataset, rw->index.next_id, true);
}

void cs_dataset_rw_close(struct cs_dataset_rw *rw)
{
	cs_slots_close(&rw->slots);
	cs_index_close(&rw->index);
}
