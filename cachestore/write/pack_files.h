/*
 * Creates, counts and removes the files of a dataset's packs. pack_writer.h puts data in them.
 *
 * Errors: 0 or a negative errno.
 */
#ifndef CACHESTORE_WRITE_PACK_FILES_H
#define CACHESTORE_WRITE_PACK_FILES_H

#include "cachestore/host/read/pack.h"

/*
 * Creates an empty pack that only its owner may read, on a drive where it can grow to `size` bytes.
 * Sets *number to a number that the dataset has never used. out->size is the offset at which the
 * first file goes, and the caller closes out->fd.
 */
int cs_pack_create(struct cs_pack *out, uint32_t *number, const struct cs_dataset *dataset,
		   uint32_t alignment, uint64_t size);

/* Removes a pack from whichever drives have it. No slot may still point into it. */
int cs_pack_remove(const struct cs_dataset *dataset, uint32_t number);

/* Lets the dataset's group read a pack, or makes it private again; see permissions.h. */
int cs_pack_set_shared(const struct cs_dataset *dataset, uint32_t number, bool shared);

/* Returns how many packs the dataset has, on all drives. */
unsigned cs_pack_count(const struct cs_dataset *dataset);

/* Returns the number of the pack that has that file name, or CS_PACK_NONE for any other name. */
uint32_t cs_pack_number_of(const char *name);

/* Creates the counter from which a new dataset's packs get their numbers. */
int cs_pack_counter_create(const struct cs_dataset *dataset);

/* Checks that counter. -EBADMSG: it is missing or damaged, so no more packs can be created. */
int cs_pack_counter_check(const struct cs_dataset *dataset);

#endif
