#ifndef TOOLS_UTIL_ARRAY_H
#define TOOLS_UTIL_ARRAY_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/*
 * Appends a copy of `item` to the malloc'ed array of `*count` items that `pointer` points to the
 * start of. False if there is no memory, and then nothing has changed.
 */
bool array_append_bytes(void *pointer, size_t *count, const void *item, size_t size);

#define array_append(array, count, item)                                                           \
	array_append_bytes(&(array), &(count), (const __typeof__(*(array)) *){ &(item) },          \
			   sizeof(*(array)))

/* For items that start with a uint64_t. */
void array_sort_by_id(void *array, size_t count, size_t size);
void *array_find_by_id(const void *array, size_t count, size_t size, uint64_t id);

#endif
