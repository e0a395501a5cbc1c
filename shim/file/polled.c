/* Finds the virtual descriptors among those that a program gives to poll or select. */
#include "shim/file/polled.h"

#include <sys/param.h>

#include "shim/file/materialize.h"

struct pollfd *polled_materialize(struct pollfd *fds, nfds_t count)
{
	for (nfds_t i = 0; fds && fd_table_file_limit() > 0 && i < count; i++)
		if (file_peek(fds[i].fd))
			materialize_fd(fds[i].fd);
	return fds;
}

/* As FD_ISSET, but select accepts a set that is larger than an fd_set, and so does this. */
static bool is_in_set(int fd, const fd_set *set)
{
	const unsigned long *words = (const unsigned long *)set;

	return (words[fd / NFDBITS] >> (fd % NFDBITS)) & 1;
}

fd_set *polled_materialize_set(int limit, fd_set *set)
{
	for (int fd = 0; set && fd < MIN(limit, fd_table_file_limit()); fd++)
		if (file_peek(fd) && is_in_set(fd, set))
			materialize_fd(fd);
	return set;
}
