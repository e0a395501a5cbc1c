#include "shim/fd/fd_cache.h"

#include <sys/param.h>
#include <unistd.h>

#include "shim/fd/private_fd.h"

/* Spares lie so close together that a search for them is short. */
#define SPAN_MAX 32

struct span {
	_Alignas(uint64_t) int first;
	int end;
};

/* Every placeholder is a duplicate of this, which costs far less than opening one. */
static struct own first_placeholder;

/* Neither changes in a steady loop, so threads do not fight over them. */
static _Atomic struct span span; /* has every spare */
static atomic_int taken_below;	 /* the kernel has no free number below this */

/*
 * A path to a symbolic link can be neither read nor reopened. /dev/null would give a false end of
 * file, and a pack another file's bytes.
 */
static int open_placeholder(int flags)
{
	int fd = sys_open("/proc/self", flags | O_PATH | O_NOFOLLOW);

	return fd == -ENOENT ? sys_open("/dev/null", flags | O_PATH) : fd;
}

static int make_placeholder(bool close_on_exec)
{
	int fd;

	if (!first_placeholder.fd) {
		guard_lock();
		if (!first_placeholder.fd && (fd = open_placeholder(O_CLOEXEC)) >= 0)
			own_adopt(&first_placeholder, fd);
		guard_unlock();
	}
	fd = own_duplicate(&first_placeholder, close_on_exec);
	return fd == -EBADF ? open_placeholder(close_on_exec ? O_CLOEXEC : 0) : fd;
}

static uintptr_t cell_value(bool close_on_exec)
{
	return close_on_exec ? TABLE_SPARE_CLOEXEC : TABLE_SPARE;
}

/* Empties the number's cell if it has a spare, and returns what it had. Otherwise 0. */
static uintptr_t claim(int fd)
{
	table_cell *cell = table_find(fd);
	uintptr_t value = cell ? *cell : 0;

	return table_is_spare(value) && atomic_compare_exchange_strong(cell, &value, 0) ? value : 0;
}

int spare_note_closing(int fd)
{
	if (fd >= 0 && fd < taken_below)
		taken_below = fd;
	return fd;
}

bool spare_is_placeholder(int fd)
{
	const long flags = SYS(fcntl, fd, F_GETFL);

	return flags >= 0 && (flags & O_PATH);
}

bool spare_close(int fd)
{
	if (!claim(fd))
		return false;
	/* If it was closed behind our back, the number may be someone else's by now. */
	if (spare_is_placeholder(fd))
		SYS(close, spare_note_closing(fd));
	return true;
}

bool spare_close_all(void)
{
	struct span all = span;
	bool any = false;

	if (all.end == 0 || guard_in_vfork_child())
		return false;
	all = atomic_exchange(&span, (struct span){ 0 });
	for (int fd = all.first; fd < all.end; fd++)
		any |= spare_close(fd);
	return any;
}

int spare_take(bool close_on_exec)
{
	const struct span all = span;
	int fd;

	for (fd = all.first; fd < all.end && fd < taken_below; fd++) {
		const uintptr_t value = claim(fd);

		if (value && value != cell_value(close_on_exec))
			SYS(fcntl, fd, F_SETFD, close_on_exec ? FD_CLOEXEC : 0);
		if (value)
			return fd;
	}
	if (fd < all.end)
		spare_close_all();
	fd = make_placeholder(close_on_exec);
	if (fd >= 0)
		taken_below = fd + 1;
	return fd;
}

static bool widen_span(int fd)
{
	struct span old = span, new;

	do {
		if (fd >= old.first && fd < old.end)
			return true;
		new = (struct span){ old.end ? MIN(old.first, fd) : fd, MAX(old.end, fd + 1) };
		if (new.end - new.first > SPAN_MAX)
			return false;
	} while (!atomic_compare_exchange_weak(&span, &old, new));
	return true;
}

void spare_give(int fd, bool close_on_exec)
{
	/* libc uses the standard descriptors by itself. */
	if (fd <= STDERR_FILENO || fd >= taken_below) {
		SYS(close, spare_note_closing(fd));
		return;
	}
	/* The cell comes first, so that whoever empties the span meanwhile either sees it or is
	 * seen. */
	*table_find(fd) = cell_value(close_on_exec);
	if (!widen_span(fd))
		spare_close(fd);
}
