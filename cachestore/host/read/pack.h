/* Packs: append-only files that hold the bytes of many small files. */
#ifndef CACHESTORE_HOST_READ_PACK_H
#define CACHESTORE_HOST_READ_PACK_H

#include "cachestore/host/read/dataset.h"

struct cs_pack {
	int fd;
	uint32_t alignment;  /* each file starts at a multiple of this, and has zeros to the next */
	uint64_t size;	     /* at the time it was opened; its writer may still be appending */
	uint64_t changed_at; /* its ctime at that time, in nanoseconds */
};

/*
 * Opens a pack, on whichever drive has it. The caller closes `out->fd`. -ENOENT: the pack is gone,
 * so a writer has moved or evicted its files, and their slots should be read again.
 */
int cs_pack_open(struct cs_pack *out, const struct cs_dataset *dataset, uint32_t number);

/* The same, but it tries only `path`. */
int cs_pack_open_at(struct cs_pack *out, const struct cs_dataset *dataset, uint32_t number,
		    const char *path);

/* Whether an absolute path, perhaps with the kernel's " (deleted)" after it, names a pack. */
bool cs_pack_is_path(const char *path);

/* A pack's name is its number, in hexadecimal, and a suffix. */
#define CS_PACK_DIGITS 8
#define CS_PACK_SUFFIX ".pack"

/* The path that a pack has, or would have, on one drive. */
char *cs_pack_path(char path[CS_PATH_MAX], const struct cs_dataset *dataset, unsigned drive,
		   uint32_t number);

#endif
