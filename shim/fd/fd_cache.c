/*
 * The fd cache has no list of its own. A cached placeholder is a special value in the descriptor
 * table, and a thread takes it by exchanging that value for 0. `span` says which numbers to search,
 * and `taken_below` says which of those the kernel would have given out next.
 */
#include "shim/fd/fd_cache.h"

#include <sys/param.h>
#include <unistd.h>

#include "shim/fd/private_fd.h"

/* Cached placeholders lie within this many numbers of each other, so that a search is short. */
#define SPAN_MAX 32

/* The numbers from `first` up to `end`, or none if zeroed. It is read and written as one word. */
struct span {
	_Alignas(uint64_t) int first;
	int end;
};

/* The other placeholders are duplicates of this one, since dup costs far less than open. */
static struct cs_private_fd first_placeholder;

/*
 * Neither of these changes in a steady loop of open and close, so threads do not
 * contend for them.
 */
static _Atomic struct span span; /* includes every cached placeholder */
static atomic_int taken_below;	 /* the kernel has no free number below this */

/*
 * A placeholder is an O_PATH descriptor on a symbolic link, which can be neither read nor reopened.
 * So a call that bypasses the shim fails. An open /dev/null would give that call a false end of
 * file, and a pack would give it another file's bytes. Without /proc, a path to /dev/null has to
 * do.
 */
static int open_placeholder(int flags)
{
	int fd = sys_open("/proc/self", flags | O_PATH | O_NOFOLLOW);

	return fd == -ENOENT ? sys_open("/dev/null", flags | O_PATH) : fd;
}

static void open_first_placeholder(void)
{
	critical_lock();
	if (!first_placeholder.fd) {
		const int fd = open_placeholder(O_CLOEXEC);

		if (fd >= 0)
			private_fd_adopt(&first_placeholder, fd);
	}
	critical_unlock();
}

static int make_placeholder(bool close_on_exec)
{
	int fd;

	if (!first_placeholder.fd)
		open_first_placeholder();
	fd = private_fd_duplicate(&first_placeholder, close_on_exec);
	if (fd != -EBADF)
		return fd;
	/* There was no number for the first placeholder, or it has been lost. */
	return open_placeholder(close_on_exec ? O_CLOEXEC : 0);
}

static uintptr_t cell_value(bool close_on_exec)
{
	return close_on_exec ? FD_TABLE_CACHED_CLOEXEC : FD_TABLE_CACHED;
}

/*
 * If `fd` is a cached placeholder, empties its cell and returns what that held. The caller then
 * owns the placeholder. It returns 0 if `fd` is something else, or another thread took it first.
 */
static uintptr_t remove_from_table(int fd)
{
	fd_table_cell *cell = fd_table_find(fd);
	uintptr_t value = cell ? *cell : 0;

	if (!fd_table_is_cached(value))
		return 0;
	if (!atomic_compare_exchange_strong(cell, &value, 0))
		return 0;
	return value;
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
	/* If a call that bypassed the shim has closed it, the number may be another file's. */
	if (fd_cache_is_placeholder(fd))
		SYS(close, fd_cache_note_closing(fd));
	return true;
}

bool fd_cache_close_all(void)
{
	struct span all = span;
	bool closed_any = false;

	if (all.end == 0 || critical_in_vfork_child())
		return false;
	all = atomic_exchange(&span, (struct span){ 0 });
	for (int fd = all.first; fd < all.end; fd++)
		if (fd_cache_close(fd))
			closed_any = true;
	return closed_any;
}

int fd_cache_get(bool close_on_exec)
{
	const struct span all = span;
	int fd;

	for (fd = all.first; fd < all.end && fd < taken_below; fd++) {
		const uintptr_t value = remove_from_table(fd);

		if (!value)
			continue;
		if (value != cell_value(close_on_exec))
			SYS(fcntl, fd, F_SETFD, close_on_exec ? FD_CLOEXEC : 0);
		return fd;
	}
	/* If the search ended early, a lower number may be free, and only the kernel knows. */
	if (fd < all.end)
		fd_cache_close_all();
	fd = make_placeholder(close_on_exec);
	if (fd >= 0)
		taken_below = fd + 1;
	return fd;
}

/* Makes the span include `fd`. Returns false if that would make it too wide. */
static bool widen_span(int fd)
{
	struct span old = span;
	struct span new;

	do {
		if (fd >= old.first && fd < old.end)
			return true;
		new.first = old.end == 0 ? fd : MIN(old.first, fd);
		new.end = MAX(old.end, fd + 1);
		if (new.end - new.first > SPAN_MAX)
			return false;
	} while (!atomic_compare_exchange_weak(&span, &old, new));
	return true;
}

void fd_cache_put(int fd, bool close_on_exec)
{
	/*
	 * libc uses the standard descriptors without going through the shim, so those are really
	 * closed. So is a number that may have a free one below it, since it could not be reused.
	 */
	if (fd <= STDERR_FILENO || fd >= taken_below) {
		SYS(close, fd_cache_note_closing(fd));
		return;
	}
	/*
	 * The cell is set before the span is widened. If another thread empties the span meanwhile,
	 * either it finds this cell, or widen_span() finds the span empty and adds the number.
	 */
	*fd_table_find(fd) = cell_value(close_on_exec);
	if (!widen_span(fd))
		fd_cache_close(fd);
}
