/* Opens a dataset's definition, index and writable slots together, for a writer. */
#include "cachestore/write/dataset_rw.h"

#include <errno.h>

#include "cachestore/write/dataset_file.h"
#include "cachestore/write/drive_files.h"

/* A disk that is too full for this must not stop the eviction that would free it. */
static int upgrade_if_room(struct cs_dataset *dataset)
{
	const int rc = cs_dataset_upgrade(dataset);

	return rc == -ENOSPC || rc == -EDQUOT ? 0 : rc;
}

int cs_dataset_rw_open(struct cs_dataset_rw *rw, const struct cs_cache *cache, const char *name)
{
	int rc;

	rw->index = (struct cs_index){ 0 };
	rw->slots = (struct cs_slots){ 0 };
	rc = cs_dataset_read(&rw->dataset, cache, name);
	if (rc == 0)
		rc = cs_index_open(&rw->index, &rw->dataset);
	if (rc == 0)
		rc = cs_drives_prepare(&rw->dataset);
	if (rc == 0)
		rc = upgrade_if_room(&rw->dataset);
	if (rc == 0)
		rc = cs_slots_open(&rw->slots, &rw->dataset, rw->index.next_id, true);
	return rc;
}

void cs_dataset_rw_close(struct cs_dataset_rw *rw)
{
	cs_slots_close(&rw->slots);
	cs_index_close(&rw->index);
}
