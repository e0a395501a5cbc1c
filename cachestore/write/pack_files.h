/* Makes, lists and removes the files of a dataset's packs. pack_writer.h fills them. */
#ifndef CACHESTORE_WRITE_PACK_FILES_H
#define CACHESTORE_WRITE_PACK_FILES_H

#include "cachestore/host/read/pack.h"

/*
 * Makes an empty, private pack under a number never used before, on a drive where it can grow to
 * `size`. The caller closes out->fd.
 */
int cs_pack_create(struct cs_pack *out, uint32_t *number, const struct cs_dataset *dataset,
		   uint32_t alignment, uint64_t size);

int cs_pack_remove(const struct cs_dataset *dataset, uint32_t number);

/* Opens it to the dataset's group, or makes it private; see permissions.h. */
int cs_pack_set_shared(const struct cs_dataset *dataset, uint32_t number, bool shared);

/* How many a dataset has. */
unsigned cs_pack_count(const struct cs_dataset *dataset);

/* The number of the pack with that file name, or 0 if it is not a pack's name. */
uint32_t cs_pack_number_of(const char *name);

/* The source of pack numbers: made with the dataset, and checked before it is written to. */
int cs_pack_counter_create(const struct cs_dataset *dataset);

int cs_pack_counter_check(const struct cs_dataset *dataset);

#endif
