/*
 * What the shim knows about each descriptor number. It grows as needed, and is read without a lock.
 *
 * A cell is 0, a spare, a struct file pointer, or a pointer with one of the tags below.
 */
#ifndef SHIM_FD_FD_TABLE_H
#define SHIM_FD_FD_TABLE_H

#include "shim/base/critical.h"

enum {
	FD_TABLE_PRIVATE = 1, /* it is a struct cs_private_fd: one of the shim's descriptors */
	FD_TABLE_BUSY = 2,    /* the lock's holder is replacing the file's descriptor */
};

/* No pointer is so small. Like our own descriptors, spares are not the program's. */
enum {
	FD_TABLE_CACHED = 4 | FD_TABLE_PRIVATE,
	FD_TABLE_CACHED_CLOEXEC = 8 | FD_TABLE_CACHED,
};

#define FD_TABLE_PAGE_BITS 16

typedef _Atomic uintptr_t fd_table_cell;

extern fd_table_cell *_Atomic fd_table_pages[1 << (31 - FD_TABLE_PAGE_BITS)];

/* NULL if no such number was ever entered. */
static inline fd_table_cell *fd_table_find(int fd)
{
	fd_table_cell *page = fd >= 0 ? fd_table_pages[fd >> FD_TABLE_PAGE_BITS] : NULL;

	return page ? page + (fd & ((1 << FD_TABLE_PAGE_BITS) - 1)) : NULL;
}

static inline bool fd_table_is_cached(uintptr_t value)
{
	return value == FD_TABLE_CACHED || value == FD_TABLE_CACHED_CLOEXEC;
}

static inline uintptr_t fd_table_read(int fd)
{
	fd_table_cell *cell = fd_table_find(fd);

	return cell ? *cell : 0;
}

/* NULL if there is no memory. `is_private` says what will be entered. */
fd_table_cell *fd_table_ensure(int fd, bool is_private);
/* One more than the highest number ever provided for a file, or for anything. */
int fd_table_file_limit(void);
int fd_table_limit(void);

#endif
