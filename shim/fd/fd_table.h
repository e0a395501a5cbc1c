/*
 * What the shim knows about each descriptor number. It grows as needed, and is read without a lock.
 *
 * A cell is 0, a spare, a struct file pointer, or a pointer with one of the tags below.
 */
#ifndef SHIM_FD_FD_TABLE_H
#define SHIM_FD_FD_TABLE_H

#include "shim/base/critical.h"
#include "shim/fd/fd_cache.h"
#include "shim/file/inherit.h"

enum {
	TABLE_OWN = 1,	/* it is a struct own: one of the shim's descriptors */
	TABLE_BUSY = 2, /* the lock's holder is replacing the file's descriptor */
};

/* No pointer is so small. Like our own descriptors, spares are not the program's. */
enum {
	TABLE_SPARE = 4 | TABLE_OWN,
	TABLE_SPARE_CLOEXEC = 8 | TABLE_SPARE,
};

#define TABLE_PAGE_BITS 16

typedef _Atomic uintptr_t table_cell;

extern table_cell *_Atomic table_pages[1 << (31 - TABLE_PAGE_BITS)];

/* NULL if no such number was ever entered. */
static inline table_cell *table_find(int fd)
{
	table_cell *page = fd >= 0 ? table_pages[fd >> TABLE_PAGE_BITS] : NULL;

	return page ? page + (fd & ((1 << TABLE_PAGE_BITS) - 1)) : NULL;
}

static inline bool table_is_spare(uintptr_t value)
{
	return value == TABLE_SPARE || value == TABLE_SPARE_CLOEXEC;
}

static inline uintptr_t table_read(int fd)
{
	table_cell *cell = table_find(fd);

	return cell ? *cell : 0;
}

/*
 * The cell's value, or 0 in a thread that must pass everything through. A spare is closed, so that
 * the kernel refuses its number. In a vfork child, a placeholder is made real.
 */
static inline uintptr_t table_peek(int fd)
{
	const uintptr_t value = table_read(fd);

	if (!value || guard_is_inside())
		return 0;
	if (guard_in_vfork_child())
		inherit_in_vfork_child(fd);
	else if (table_is_spare(value))
		spare_close(fd);
	else
		return value;
	return 0;
}

/* NULL if there is no memory. `own` says what will be entered. */
table_cell *table_provide(int fd, bool own);
/* One more than the highest number ever provided for a file, or for anything. */
int table_file_limit(void);
int table_limit(void);

#endif
