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
static struct cs_private_fd first_placeholder;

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
		critical_lock();
		if (!first_placeholder.fd && (fd = open_placeholder(O_CLOEXEC)) >= 0)
			private_fd_adopt(&first_placeholder, fd);
		critical_unlock();
	}
	fd = private_fd_duplicate(&first_placeholder, close_on_exec);
	return fd == -EBADF ? open_placeholder(close_on_exec ? O_CLOEXEC : 0) : fd;
}

static uintptr_t cell_value(bool close_on_exec)
{
	return close_on_exec ? FD_TABLE_CACHED_CLOEXEC : FD_TABLE_CACHED;
}

/* Empties the number's cell if it has a spare, and returns what it had. Otherwise 0. */
static uintptr_t remove_from_table(int fd)
{
	fd_table_cell *cell = fd_table_find(fd);
	uintptr_t value = cell ? *cell : 0;

	return fd_table_is_cached(value) && atomic_compare_exchange_strong(cell, &value, 0) ? value
											    : 0;
}

int fd_cache_note_closing(int fd)
{
	if (fd >= 0 && fd < taken_below)
		taken_below = fd;
	return fd;
}

bool fd_cache_is_placeholder(int fd)
{
	const long flags = SYS(fcntl, fd, F_GETFL);

	return flags >= 0 && (flags & O_PATH);
}

bool fd_cache_close(int fd)
{
	if (!remove_from_table(fd))
		return false;
	/* If it was closed behind our back, the number may be someone else's by now. */
	if (fd_cache_is_placeholder(fd))
		SYS(close, fd_cache_note_closing(fd));
	return true;
}

bool fd_cache_close_all(void)
{
	struct span all = span;
	bool any = false;

	if (all.end == 0 || critical_in_vfork_child())
		return false;
	all = atomic_exchange(&span, (struct span){ 0 });
	for (int fd = all.first; fd < all.end; fd++)
		any |= fd_cache_close(fd);
	return any;
}

int fd_cache_get(bool close_on_exec)
{
	const struct span all = span;
	int fd;

	for (fd = all.first; fd < all.end && fd < taken_below; fd++) {
		const uintptr_t value = remove_from_table(fd);

		if (value && value != cell_value(close_on_exec))
			SYS(fcntl, fd, F_SETFD, close_on_exec ? FD_CLOEXEC : 0);
		if (value)
			return fd;
	}
	if (fd < all.end)
		fd_cache_close_all();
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

void fd_cache_put(int fd, bool close_on_exec)
{
	/* libc uses the standard descriptors by itself. */
	if (fd <= STDERR_FILENO || fd >= taken_below) {
		SYS(close, fd_cache_note_closing(fd));
		return;
	}
	/* The cell comes first, so that whoever empties the span meanwhile either sees it or is
	 * seen. */
	*fd_table_find(fd) = cell_value(close_on_exec);
	if (!widen_span(fd))
		fd_cache_close(fd);
}
