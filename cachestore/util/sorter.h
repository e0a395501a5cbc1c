/*
 * An external sort of keys with values, in bounded memory. Private to cachestore/.
 *
 * Add every item, then read them in order as often as needed. Items with equal keys are adjacent.
 */
#ifndef CACHESTORE_UTIL_SORTER_H
#define CACHESTORE_UTIL_SORTER_H

#include "cachestore/host/base/bytes.h"

#define CS_SORTER_ITEM_MAX 8192 /* bytes in a key and its value */

struct cs_sorter;

/* What does not fit in `memory` bytes goes to a nameless file in `dir`. */
int cs_sorter_open(struct cs_sorter **out, const char *dir, size_t memory);
/* Accepts NULL. */
void cs_sorter_close(struct cs_sorter *sorter);

int cs_sorter_add(struct cs_sorter *sorter, struct cs_bytes key, struct cs_bytes value);
/* Ends adding, and goes to before the first item. */
int cs_sorter_rewind(struct cs_sorter *sorter);
/* Returns 1 with an item that lasts until the next call, 0 at the end, or an error. */
int cs_sorter_next(struct cs_sorter *sorter, struct cs_bytes *key, struct cs_bytes *value);

#endif
