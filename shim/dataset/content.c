#include "shim/dataset/content.h"

#include <inttypes.h>
#include <linux/memfd.h>
#include <sys/param.h>
#include <sys/resource.h>
#include <unistd.h>

#include "cachestore/host/base/hash.h"
#include "cachestore/host/read/large.h"
#include "cachestore/host/read/reader.h"
#include "shim/base/log.h"
#include "shim/dataset/identity.h"
#include "shim/dataset/miss.h"
#include "shim/dataset/rights.h"
#include "shim/dataset/source_dir.h"
#include "shim/dataset/warn.h"
#include "shim/fd/fd_cache.h"
#include "shim/fd/private_fd.h"

static int verify_checksum(const struct content *content, const struct version *version,
			   uint64_t expected)
{
	const struct cs_entry *entry = &version->entry;
	char *buffer = sys_allocate(CS_CHECKSUM_BLOCK);
	int rc = buffer ? 0 : -ENOMEM;
	uint64_t sum = 0;

	for (uint64_t at = 0; rc == 0 && at < entry->size; at += CS_CHECKSUM_BLOCK) {
		size_t length = MIN(entry->size - at, CS_CHECKSUM_BLOCK);

		if (content->pack)
			rc = cs_pack_read(content->pack, buffer, length, content->offset + at);
		/* The whole block is asked for, since O_DIRECT needs an aligned length. */
		else if (SYS(pread64, content->fd, buffer, CS_CHECKSUM_BLOCK, at) != (long)length)
			rc = -EBADMSG;
		sum += cs_checksum(version->dataset->stored.seed, entry->id, at, buffer, length);
	}
	if (buffer)
		SYS(munmap, buffer, CS_CHECKSUM_BLOCK);
	return rc == 0 && sum != expected ? -EBADMSG : rc;
}

bool content_is_cached(struct dataset *dataset, const struct cs_entry *entry)
{
	struct cs_slot slot;

	if (entry->size == 0)
		return true;
	return cs_reader_get_slot(&slot, &packs_cache, &dataset->slots, entry->id) == 0 &&
	       slot.pack != CS_PACK_NONE;
}

/* -ENODATA: the file is not cached. */
static int open_cached(struct content *out, const struct version *version, int flags, bool need_fd)
{
	struct cs_extent extent;
	int rc = cs_reader_open(&extent, &packs_cache, &version->dataset->slots, &version->entry,
				flags, need_fd);

	if (rc < 0)
		return rc;
	/*
	 * The program must never get a descriptor on a pack, which has other files in it. A copy
	 * takes only its own number, so it also serves when no more packs may stay open.
	 */
	if (!extent.pack && extent.slot.pack != CS_PACK_LARGE) {
		extent.fd = content_copy_over_pack(version, &extent, flags);
		if (extent.fd < 0)
			return extent.fd;
	}
	*out = (struct content){
		.kind = extent.pack ? CONTENT_PACKED : CONTENT_LOCAL,
		.pack = extent.pack,
		.offset = extent.pack ? extent.slot.offset : 0,
		.fd = extent.fd,
	};
	if (config.verify_checksum && !(flags & O_PATH))
		rc = verify_checksum(out, version, extent.slot.checksum);
	if (rc < 0)
		cs_reader_close(&extent, &packs_cache);
	return rc;
}

int content_open_source(struct content *out, const struct version *version, int flags)
{
	return miss_open(out, version, flags, true);
}

int content_open_cached(struct content *out, const struct version *version, int flags)
{
	return open_cached(out, version, flags, true);
}

int content_open(struct content *out, const struct version *version, int flags, bool need_fd)
{
	bool damaged;
	int rc;

	*out = (struct content){ .kind = need_fd ? CONTENT_LOCAL : CONTENT_PACKED, .fd = -1 };
	if (version->entry.size == 0) {
		out->fd = need_fd ? content_copy(version, NULL, 0, flags) : -1;
		return need_fd ? MIN(out->fd, 0) : 0;
	}

	rc = open_cached(out, version, flags, need_fd);
	if (rc == 0 || dataset_error_is_shortage(rc))
		return rc;
	if (rc != -ENODATA && catalog_is_outdated(version->catalog) && !critical_in_vfork_child())
		return SHIM_RETRY;

	log_debug("miss on '%s': opening the source's", version->path);
	/* A member of the group may not open a private pack or large file. */
	damaged = rc != -ENODATA && rc != -EFBIG && rc != -EACCES;
	if (damaged)
		warn_unreadable(version->dataset, "some files", rc);
	rc = miss_open(out, version, flags, need_fd);
	if (rc == -ESTALE && catalog_is_outdated(version->catalog) && !critical_in_vfork_child())
		return SHIM_RETRY;
	if (rc == -ESTALE && dataset_shows_changes(version->dataset)) {
		out->kind = CONTENT_CHANGED;
		return 0;
	}
	if (rc < 0 && !damaged && out->kind == CONTENT_SOURCE)
		miss_warn_of_source_file(version, rc);
	return rc < 0 && damaged && !dataset_error_is_shortage(rc) ? -EIO : rc;
}
