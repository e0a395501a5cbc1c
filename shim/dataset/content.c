/*
 * Opens the bytes of a regular file. This file handles a hit, which is the warm path: for a pack
 * that is open already, it takes no lock and makes no system call. All else goes to miss_handle().
 */
#include "shim/dataset/content.h"

#include <sys/param.h>

#include "cachestore/host/base/hash.h"
#include "cachestore/host/read/reader.h"
#include "shim/base/config.h"
#include "shim/dataset/miss.h"

/* `buffer` has CS_CHECKSUM_BLOCK bytes, of which `length` are wanted. */
static int read_block(const struct content *content, char *buffer, size_t length, uint64_t offset)
{
	long n;

	if (content->pack)
		return cs_pack_read(content->pack, buffer, length, content->offset + offset);
	/* Ask for a whole block even at the end, because O_DIRECT needs an aligned length. */
	n = SYS(pread64, content->fd, buffer, CS_CHECKSUM_BLOCK, offset);
	return n == (long)length ? 0 : -EBADMSG;
}

/* Reads all of a cached file, for LARDER_VERIFY. -EBADMSG: its checksum is not the expected one. */
static int verify_checksum(const struct content *content, const struct listed_file *listed,
			   uint64_t expected)
{
	const struct cs_entry *entry = &listed->entry;
	char *buffer = sys_allocate(CS_CHECKSUM_BLOCK);
	uint64_t sum = 0;
	int rc = 0;

	if (!buffer)
		return -ENOMEM;
	for (uint64_t at = 0; at < entry->size; at += CS_CHECKSUM_BLOCK) {
		const size_t length = MIN(entry->size - at, CS_CHECKSUM_BLOCK);

		rc = read_block(content, buffer, length, at);
		if (rc < 0)
			break;
		sum += cs_checksum(listed->dataset->stored.seed, entry->id, at, buffer, length);
	}
	SYS(munmap, buffer, CS_CHECKSUM_BLOCK);
	if (rc < 0)
		return rc;
	return sum == expected ? 0 : -EBADMSG;
}

bool content_is_cached(struct dataset *dataset, const struct cs_entry *entry)
{
	struct cs_slot slot;

	if (entry->size == 0)
		return true;
	if (cs_reader_get_slot(&slot, &packs_cache, &dataset->slots, entry->id) < 0)
		return false;
	return slot.pack != CS_PACK_NONE;
}

/* An empty file has nothing in the cache, and is always a hit. */
static int open_empty(struct content *out, const struct listed_file *listed, int flags,
		      bool need_fd)
{
	if (!need_fd)
		return 0;
	out->kind = CONTENT_LOCAL;
	out->fd = content_copy(listed, NULL, 0, flags);
	return out->fd < 0 ? out->fd : 0;
}

/* -ENODATA: the file is not cached. */
static int open_cached(struct content *out, const struct listed_file *listed, int flags,
		       bool need_fd)
{
	struct cs_extent extent;
	int rc = cs_reader_open(&extent, &packs_cache, &listed->dataset->slots, &listed->entry,
				flags, need_fd);

	if (rc < 0)
		return rc;
	/*
	 * The reader gives a descriptor on the pack if we asked for one, or if no more packs may
	 * stay open. The program must never get that, since a pack has other files in it. It gets a
	 * copy instead, which needs no descriptor but its own.
	 */
	if (!extent.pack && extent.slot.pack != CS_PACK_LARGE) {
		extent.fd = content_copy_over_pack(listed, &extent, flags);
		if (extent.fd < 0)
			return extent.fd;
	}
	*out = (struct content){
		.kind = extent.pack ? CONTENT_PACKED : CONTENT_LOCAL,
		.pack = extent.pack,
		.offset = extent.pack ? extent.slot.offset : 0,
		.fd = extent.fd,
	};
	if (config.verify && !(flags & O_PATH))
		rc = verify_checksum(out, listed, extent.slot.checksum);
	if (rc < 0)
		cs_reader_close(&extent, &packs_cache);
	return rc;
}

int content_open(struct content *out, const struct listed_file *listed, int flags, bool need_fd)
{
	int rc;

	*out = (struct content){ .kind = CONTENT_PACKED, .fd = -1 };
	if (listed->entry.size == 0)
		return open_empty(out, listed, flags, need_fd);
	rc = open_cached(out, listed, flags, need_fd);
	if (rc == 0 || dataset_error_is_shortage(rc))
		return rc;
	return miss_handle(out, listed, flags, need_fd, rc);
}

int content_open_cached(struct content *out, const struct listed_file *listed, int flags)
{
	return open_cached(out, listed, flags, true);
}

int content_open_uncached(struct content *out, const struct listed_file *listed, int flags)
{
	return miss_open(out, listed, flags, true);
}
