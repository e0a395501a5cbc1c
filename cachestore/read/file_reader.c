/*
 * Sets up the reader for the tools. The reader's pack cache locks, adopts and closes descriptors
 * through hooks, because the shim has to do those things in its own way. The hooks here are the
 * plain ones: they take no lock, and use ordinary descriptors.
 *
 * The second half of this file reads a range of a file, and checks it.
 */
#include "cachestore/read/file_reader.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "cachestore/host/base/hash.h"
#include "cachestore/host/base/io.h"
#include "cachestore/host/read/blocks.h"
#include "cachestore/host/runtime/miss_protocol.h"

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

/* A range of a file, and where its bytes are to go. */
struct wanted {
	char *data;
	size_t length;
	uint64_t offset;
};

/* A file in a pack has one checksum, so all of it is read even if only a part is wanted. */
static int read_packed(const struct cs_extent *extent, uint64_t seed, const struct cs_entry *entry,
		       struct wanted wanted)
{
	char *whole = wanted.length == entry->size ? wanted.data : malloc(entry->size);
	int rc;

	if (!whole)
		return -ENOMEM;
	rc = cs_read_at(cs_extent_fd(extent), whole, entry->size, extent->slot.offset);
	if (rc == 0 && cs_checksum(seed, entry->id, 0, whole, entry->size) != extent->slot.checksum)
		rc = -EBADMSG;
	if (whole == wanted.data)
		return rc;
	if (rc == 0)
		memcpy(wanted.data, whole + wanted.offset, wanted.length);
	free(whole);
	return rc;
}

/* Reads a range that lies within one span. A block that is wanted only in part needs a buffer. */
static int read_in_span(const struct cs_table *table, const struct cs_disk_span *record, int fd,
			struct wanted wanted)
{
	const uint64_t start = wanted.offset - wanted.offset % CS_BLOCK_SIZE;
	const uint64_t end =
		MIN(roundup(wanted.offset + wanted.length, CS_BLOCK_SIZE), table->size);
	char *blocks;
	int rc;

	if (end - start == wanted.length)
		return cs_table_read(table, record, fd, wanted.data, wanted.length, start);
	blocks = malloc(end - start);
	if (!blocks)
		return -ENOMEM;
	rc = cs_table_read(table, record, fd, blocks, end - start, start);
	if (rc == 0)
		memcpy(wanted.data, blocks + (wanted.offset - start), wanted.length);
	free(blocks);
	return rc;
}

static int read_spans(const struct cs_table *table, int fd, bool is_partial, struct wanted wanted)
{
	while (wanted.length > 0) {
		struct wanted part = wanted;
		struct cs_disk_span record;
		int rc = cs_table_get(table, wanted.offset, &record);

		if (rc < 0)
			return rc;
		/* The caller takes the rest from elsewhere, and knows only the listed version. */
		if (is_partial && record.seen != CS_SEEN_LISTED)
			return -ENODATA;
		part.length = MIN(wanted.length, CS_SPAN_SIZE - wanted.offset % CS_SPAN_SIZE);
		rc = read_in_span(table, &record, fd, part);
		if (rc < 0)
			return rc;
		wanted.data += part.length;
		wanted.length -= part.length;
		wanted.offset += part.length;
	}
	return 0;
}

static int read_large(const struct cs_dataset *dataset, const struct cs_entry *entry, int fd,
		      bool is_partial, struct wanted wanted)
{
	struct cs_table table;
	int rc = cs_table_open(&table, dataset, entry);

	if (rc < 0)
		return is_partial ? -ENODATA : CS_READER_NO_TABLE;
	rc = read_spans(&table, fd, is_partial, wanted);
	cs_table_close(&table);
	return rc;
}

static int read_partial(const struct cs_dataset *dataset, const struct cs_entry *entry,
			struct wanted wanted)
{
	const int fd = cs_large_open_partial(dataset, entry);
	int rc;

	if (fd < 0)
		return -ENODATA;
	rc = read_large(dataset, entry, fd, true, wanted);
	close(fd);
	return rc;
}

int cs_reader_read(const struct cs_pack_cache *packs, struct cs_slots *slots,
		   const struct cs_entry *entry, void *data, size_t length, uint64_t offset)
{
	const struct wanted wanted = { .data = data, .length = length, .offset = offset };
	const struct cs_dataset *dataset = slots->dataset;
	struct cs_extent extent;
	int rc = cs_reader_open(&extent, packs, slots, entry, O_CLOEXEC, false);

	if (rc == -ENODATA && entry->size >= CS_LARGE_MIN)
		return read_partial(dataset, entry, wanted);
	if (rc < 0)
		return rc;
	if (extent.slot.pack == CS_PACK_LARGE)
		rc = read_large(dataset, entry, extent.fd, false, wanted);
	else
		rc = read_packed(&extent, dataset->seed, entry, wanted);
	cs_reader_close(&extent, packs);
	return rc;
}

bool cs_reader_is_damage(const struct cs_dataset *dataset, int rc)
{
	if (rc == -ENOENT)
		return !dataset->cache->may_lack_drives;
	return rc == -EBADMSG || rc == -EPROTO || rc == -EIO;
}
