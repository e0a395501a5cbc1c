/*
 * Expires dirty marks. Each mark carries the number of the round in which it was made. A listing
 * starts a new round, whose number is its ticket. Once the listing is published, that round becomes
 * the oldest that counts, which drops all earlier marks at once.
 */
#include "cachestore/runtime/dirty_expiry.h"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include "cachestore/host/base/io.h"

uint32_t cs_dirty_set_begin_listing(struct cs_dirty_set *dirty)
{
	uint32_t ticket = 0;
	int fd;

	if (!dirty->writable)
		return 0;
	fd = cs_open(dirty->path, O_RDONLY);
	if (fd < 0)
		return 0;
	/*
	 * A job holds a shared lock while it writes. The listing could miss that write, so no round
	 * starts then, and every mark stays.
	 */
	if (cs_flock(fd, LOCK_EX | LOCK_NB) == 0)
		ticket = ++dirty->table->head.round;
	close(fd);
	return ticket;
}

void cs_dirty_set_expire(struct cs_dirty_set *dirty, uint32_t ticket)
{
	if (ticket != 0)
		dirty->table->head.oldest_round = ticket;
}
