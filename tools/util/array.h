/* Arrays that grow by one item at a time, and arrays that are searched by id. */
#ifndef TOOLS_UTIL_ARRAY_H
#define TOOLS_UTIL_ARRAY_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/*
 * Appends a copy of `item` to `array`, and adds one to `count`. The array starts as NULL with a
 * count of 0, may move as it grows, and is the caller's to free. Returns false, with nothing
 * changed, if there is no memory. The compiler checks the item's type.
 */
#define array_append(array, count, item)                                                           \
	array_append_bytes(&(array), &(count), (const __typeof__(*(array)) *){ &(item) },          \
			   sizeof(*(array)))

/* Does the work of array_append(). `pointer` is the address of the array's pointer. */
bool array_append_bytes(void *pointer, size_t *count, const void *item, size_t size);

/* These two take items of `size` bytes whose first field is a uint64_t id. */
void array_sort_by_id(void *array, size_t count, size_t size);
/* Searches a sorted array. Returns NULL if no item has that id. */
void *array_find_by_id(const void *array, size_t count, size_t size, uint64_t id);

#endif
