/*
 * A pin keeps one index, and the cached bytes of its files, available to a job through any refill.
 *
 * A pin is a shared flock on the index's file, so it needs no right to write, and ends with the
 * job. A fill keeps each index that it replaces under another name, until nobody has it locked.
 */
#ifndef CACHESTORE_HOST_READ_PIN_H
#define CACHESTORE_HOST_READ_PIN_H

#include "cachestore/host/read/index.h"

/*
 * Pins and opens the index that has `snapshot_id`, or the published one if that is 0. Returns a
 * descriptor, and the pin lasts until the caller closes it. -ESTALE: that index is gone.
 */
int cs_pin_open(struct cs_index *index, const struct cs_dataset *dataset, uint64_t snapshot_id);

/*
 * A job hands its pins on to its children in this variable. It has one word for each pin: the hash
 * of the dataset's name, and the snapshot id.
 */
#define CS_PIN_VARIABLE "LARDER_PINNED"
#define CS_PIN_WORD_LENGTH (sizeof("0123456789abcdef:0123456789abcdef,") - 1)
/* Writes one such word, and a NUL after it. */
void cs_pin_format(char *word, const char *name, uint64_t snapshot_id);
/* Returns the snapshot id that `words` has for the dataset of that name, or 0 if it has none. */
uint64_t cs_pin_find(const char *words, const char *name);

/* The paths that an index has while it is the published one, and after a fill has replaced it. */
char *cs_pin_published_path(char path[CS_PATH_MAX], const struct cs_dataset *dataset);
char *cs_pin_retired_path(char path[CS_PATH_MAX], const struct cs_dataset *dataset,
			  uint64_t snapshot_id);
/* Returns whether the index that is open as `fd` still has that path. */
bool cs_pin_is_at(int fd, const char *path);

#endif
