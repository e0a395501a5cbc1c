#include "shim/fd/fd_table.h"

#define PAGE_BYTES (sizeof(fd_table_cell) << FD_TABLE_PAGE_BITS)

fd_table_cell *_Atomic fd_table_pages[1 << (31 - FD_TABLE_PAGE_BITS)];

static atomic_int file_limit, any_limit;

static void raise_to(atomic_int *limit, int value)
{
	for (int seen = *limit; seen < value;)
		if (atomic_compare_exchange_weak(limit, &seen, value))
			break;
}

fd_table_cell *fd_table_ensure(int fd, bool is_private)
{
	if (!fd_table_find(fd)) {
		fd_table_cell *page = sys_allocate(PAGE_BYTES), *none = NULL;

		if (!page)
			return NULL;
		if (!atomic_compare_exchange_strong(&fd_table_pages[fd >> FD_TABLE_PAGE_BITS],
						    &none, page))
			SYS(munmap, page, PAGE_BYTES);
	}
	if (!is_private)
		raise_to(&file_limit, fd + 1);
	raise_to(&any_limit, fd + 1);
	return fd_table_find(fd);
}

int fd_table_file_limit(void)
{
	return file_limit;
}

int fd_table_limit(void)
{
	return any_limit;
}
