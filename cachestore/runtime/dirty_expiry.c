/*
 * Expires dirty marks. A listing starts a new round, unless a write is under way, and the marks of
 * earlier rounds stop counting once that listing is published.
 */
#include "cachestore/runtime/dirty_expiry.h"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include "cachestore/host/base/io.h"

uint32_t cs_dirty_set_begin_listing(struct cs_dirty_set *dirty)
{
	int fd = dirty->writable ? cs_open(dirty->path, O_RDONLY) : -1;
	uint32_t ticket = 0;

	if (fd < 0)
		return 0;
	if (cs_flock(fd, LOCK_EX | LOCK_NB) == 0)
		ticket = ++dirty->table->head.round;
	close(fd);
	return ticket;
}

void cs_dirty_set_expire(struct cs_dirty_set *dirty, uint32_t ticket)
{
	if (ticket)
		dirty->table->head.oldest_round = ticket;
}
