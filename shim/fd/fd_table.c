#include "shim/fd/fd_table.h"

#define PAGE_BYTES (sizeof(table_cell) << TABLE_PAGE_BITS)

table_cell *_Atomic table_pages[1 << (31 - TABLE_PAGE_BITS)];

static atomic_int file_limit, any_limit;

static void raise_to(atomic_int *limit, int value)
{
	for (int seen = *limit; seen < value;)
		if (atomic_compare_exchange_weak(limit, &seen, value))
			break;
}

table_cell *table_provide(int fd, bool own)
{
	if (!table_find(fd)) {
		table_cell *page = sys_allocate(PAGE_BYTES), *none = NULL;

		if (!page)
			return NULL;
		if (!atomic_compare_exchange_strong(&table_pages[fd >> TABLE_PAGE_BITS], &none,
						    page))
			SYS(munmap, page, PAGE_BYTES);
	}
	if (!own)
		raise_to(&file_limit, fd + 1);
	raise_to(&any_limit, fd + 1);
	return table_find(fd);
}

int table_file_limit(void)
{
	return file_limit;
}

int table_limit(void)
{
	return any_limit;
}
