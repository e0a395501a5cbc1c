/*
 * Sorts items by key in bounded memory, with a temporary file for what does not fit. An item is a
 * key and a value, and keys compare as in cs_bytes_compare(). Private to cachestore/.
 *
 * Add every item, and then read them in sorted order as often as needed. Items with equal keys come
 * one after another, in no particular order.
 *
 * Errors:  0 or a negative errno. After a failure to write or read the file, only close the sorter.
 * Threads: calls must not overlap.
 */
#ifndef CACHESTORE_UTIL_SORTER_H
#define CACHESTORE_UTIL_SORTER_H

#include "cachestore/host/base/bytes.h"

#define CS_SORTER_ITEM_MAX 8192 /* the most bytes in a key and its value together */

struct cs_sorter;

/* Items that do not fit in `memory` bytes go to a file in `dir`, which is unlinked at once. */
int cs_sorter_open(struct cs_sorter **out, const char *dir, size_t memory);
/* Accepts NULL. */
void cs_sorter_close(struct cs_sorter *sorter);

/* Copies an item into the sorter. -E2BIG: the item is larger than CS_SORTER_ITEM_MAX. */
int cs_sorter_add(struct cs_sorter *sorter, struct cs_bytes key, struct cs_bytes value);
/* Starts reading from the first item. No item may be added after the first call. */
int cs_sorter_rewind(struct cs_sorter *sorter);
/*
 * Returns 1 with the next item, 0 at the end, or an error. The item's bytes belong to the sorter,
 * and are valid until the next call.
 */
int cs_sorter_next(struct cs_sorter *sorter, struct cs_bytes *key, struct cs_bytes *value);

#endif
