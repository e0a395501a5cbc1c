/* Grows, sorts and searches plain arrays. An empty array may be NULL, which libc does not allow. */
#include "tools/util/array.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

bool array_append_bytes(void *pointer, size_t *count, const void *item, size_t size)
{
	char *array;

	/* The caller's pointer has another type, so it is read and written with memcpy(). */
	memcpy(&array, pointer, sizeof(array));
	/* The capacity doubles when the count is 0 or a power of two, so it need not be stored. */
	if (powerof2(*count))
		array = reallocarray(array, MAX(2 * *count, 1), size);
	if (!array)
		return false;
	memcpy(pointer, &array, sizeof(array));
	memcpy(array + *count * size, item, size);
	(*count)++;
	return true;
}

static int compare_ids(const void *a, const void *b)
{
	const uint64_t *x = a, *y = b;

	if (*x == *y)
		return 0;
	return *x < *y ? -1 : 1;
}

void array_sort_by_id(void *array, size_t count, size_t size)
{
	if (count > 0)
		qsort(array, count, size, compare_ids);
}

void *array_find_by_id(const void *array, size_t count, size_t size, uint64_t id)
{
	if (count == 0)
		return NULL;
	return (void *)bsearch(&id, array, count, size, compare_ids);
}
