/*
 * Sets up the reader for the tools. The reader's pack cache locks, adopts and closes descriptors
 * through hooks, because the shim has to do those things in its own way. The hooks here are the
 * plain ones: they take no lock, and use ordinary descriptors.
 */
#include "cachestore/read/file_reader.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "cachestore/host/base/hash.h"
#include "cachestore/host/base/io.h"

struct plain_cache {
	struct cs_pack_cache cache; /* comes first, so a hook can cast its argument to this type */
	unsigned capacity;
	void (*prepare)(int fd, void *arg);
	void *arg;
	struct cs_pack_table table;
};

static void no_lock(void)
{
}

static unsigned get_capacity(const struct cs_pack_cache *cache)
{
	return ((const struct plain_cache *)cache)->capacity;
}

static int adopt_fd(const struct cs_pack_cache *cache, struct cs_private_fd *out, int fd)
{
	const struct plain_cache *plain = (const struct plain_cache *)cache;

	/* If stdin is closed, a pack may get descriptor 0, which in a cs_private_fd means none. */
	if (fd == 0) {
		fd = SYS(fcntl, 0, F_DUPFD_CLOEXEC, 1);
		close(0);
	}
	if (fd < 0)
		return fd;
	if (plain->prepare)
		plain->prepare(fd, plain->arg);
	out->fd = fd;
	return 0;
}

static void close_fd(struct cs_private_fd *descriptor)
{
	close(descriptor->fd);
	descriptor->fd = 0;
}

struct cs_pack_cache *cs_pack_cache_create(unsigned capacity, void (*prepare)(int fd, void *arg),
					   void *arg)
{
	struct plain_cache *plain = aligned_alloc(_Alignof(struct plain_cache), sizeof(*plain));

	if (!plain)
		return NULL;
	memset(plain, 0, sizeof(*plain));
	plain->cache = (struct cs_pack_cache){
		.table = &plain->table,
		.lock = no_lock,
		.unlock = no_lock,
		.capacity = get_capacity,
		.adopt = adopt_fd,
		.close = close_fd,
	};
	plain->capacity = capacity;
	plain->prepare = prepare;
	plain->arg = arg;
	return &plain->cache;
}

void cs_pack_cache_destroy(struct cs_pack_cache *cache)
{
	if (!cache)
		return;
	cs_pack_cache_drop_idle(cache);
	free(cache);
}

bool cs_reader_has(const struct cs_pack_cache *packs, struct cs_slots *slots,
		   const struct cs_entry *entry)
{
	struct cs_extent extent;

	if (cs_reader_open(&extent, packs, slots, entry, O_CLOEXEC, false) < 0)
		return false;
	cs_reader_close(&extent, packs);
	return true;
}

int cs_reader_read(const struct cs_pack_cache *packs, struct cs_slots *slots,
		   const struct cs_entry *entry, void *data, size_t length, uint64_t offset)
{
	struct cs_extent extent;
	uint64_t checksum;
	int rc = cs_reader_open(&extent, packs, slots, entry, O_CLOEXEC, false);

	if (rc < 0)
		return rc;
	rc = cs_read_at(cs_extent_fd(&extent), data, length, extent.slot.offset + offset);
	cs_reader_close(&extent, packs);
	if (rc < 0 || length < entry->size)
		return rc;
	checksum = cs_checksum(slots->dataset->seed, entry->id, 0, data, length);
	return checksum == extent.slot.checksum ? 0 : -EBADMSG;
}
