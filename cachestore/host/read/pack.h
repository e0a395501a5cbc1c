/* Packs: append-only files that hold the bytes of many small files. */
#ifndef CACHESTORE_HOST_READ_PACK_H
#define CACHESTORE_HOST_READ_PACK_H

#include "cachestore/host/read/dataset.h"

struct cs_pack {
	int fd;
	uint32_t alignment; /* each file starts at a multiple of this, and has zeros to the next */
	uint64_t size;	    /* when it was opened; its writer may still be appending */
};

/* The caller closes out->fd. -ENOENT: it is gone; read the slot again. */
int cs_pack_open(struct cs_pack *out, const struct cs_dataset *dataset, uint32_t number);

/* The same, on one drive. */
int cs_pack_open_at(struct cs_pack *out, const struct cs_dataset *dataset, uint32_t number,
		    const char *path);
/*
 * Makes an empty, private pack under a number never used before, on a drive where it can grow to
 * `size`. The caller closes out->fd.
 */
int cs_pack_create(struct cs_pack *out, uint32_t *number, const struct cs_dataset *dataset,
		   uint32_t alignment, uint64_t size);
int cs_pack_remove(const struct cs_dataset *dataset, uint32_t number);
/* Opens it to the dataset's group, or makes it private; see permissions.h. */
int cs_pack_set_shared(const struct cs_dataset *dataset, uint32_t number, bool shared);

/* The packs that a reader has used last. Set `dataset`, and zero the rest. Calls must not overlap.
 */
struct cs_packs {
	const struct cs_dataset *dataset;
	struct {
		uint32_t number;
		struct cs_pack pack;
	} open[16];
};

/* As cs_pack_open(), but the descriptor is good only until the next call. */
int cs_packs_get(struct cs_packs *packs, uint32_t number, struct cs_pack *out);
void cs_packs_close(struct cs_packs *packs);

/* How many a dataset has. */
unsigned cs_pack_count(const struct cs_dataset *dataset);

/* The number of the pack with that file name, or 0 if it is not a pack's name. */
uint32_t cs_pack_number_of(const char *name);
/* Whether an absolute path, perhaps with the kernel's " (deleted)" after it, names a pack. */
bool cs_pack_is_path(const char *path);

/* The source of pack numbers: made with the dataset, and checked before it is written to. */
int cs_pack_counter_create(const struct cs_dataset *dataset);
int cs_pack_counter_check(const struct cs_dataset *dataset);

#endif
