#include "tools/util/array.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

bool array_append_bytes(void *pointer, size_t *count, const void *item, size_t size)
{
	char *array;

	memcpy(&array, pointer, sizeof(array));
	/* The room doubles at each power of two, so it need not be stored. */
	if (powerof2(*count))
		array = reallocarray(array, MAX(2 * *count, 1), size);
	if (!array)
		return false;
	memcpy(pointer, &array, sizeof(array));
	memcpy(array + (*count)++ * size, item, size);
	return true;
}

static int compare_ids(const void *a, const void *b)
{
	const uint64_t *x = a, *y = b;

	return (*x > *y) - (*x < *y);
}

void array_sort_by_id(void *array, size_t count, size_t size)
{
	if (count > 0)
		qsort(array, count, size, compare_ids);
}

void *array_find_by_id(const void *array, size_t count, size_t size, uint64_t id)
{
	return count > 0 ? (void *)bsearch(&id, array, count, size, compare_ids) : NULL;
}
