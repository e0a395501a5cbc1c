/* Grows the descriptor table, without a lock, and tracks how much of it has been used. */
#include "shim/fd/fd_table.h"

#define PAGE_BYTES (FD_TABLE_PAGE_CELLS * sizeof(fd_table_cell))

fd_table_cell *_Atomic fd_table_pages[FD_TABLE_PAGES];

/* Private descriptors have high numbers, so a loop over the files has a limit of its own. */
static atomic_int file_limit, any_limit;

static void raise_to(atomic_int *limit, int value)
{
	int seen = *limit;

	while (seen < value)
		if (atomic_compare_exchange_weak(limit, &seen, value))
			break;
}

/* Adds the page that has a number's cell. Returns false if there is no memory. */
static bool add_page(int fd)
{
	fd_table_cell *page = sys_allocate(PAGE_BYTES);
	fd_table_cell *none = NULL;

	if (!page)
		return false;
	/* If another thread has added the page meanwhile, ours is not needed. */
	if (!atomic_compare_exchange_strong(&fd_table_pages[fd >> FD_TABLE_PAGE_BITS], &none, page))
		SYS(munmap, page, PAGE_BYTES);
	return true;
}

fd_table_cell *fd_table_ensure(int fd, bool is_private)
{
	if (!fd_table_find(fd) && !add_page(fd))
		return NULL;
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
