/*
 * Finds a cached file's bytes: it reads the file's slot, and opens the pack or the large file that
 * the slot names. If that has gone, a writer has moved the bytes, so it reads the slot again.
 */
#include "cachestore/host/read/reader.h"

#include "cachestore/host/read/large.h"
#include "cachestore/host/read/pack.h"

/* A pack may be rewritten between reading a slot and opening it, but hardly twice. */
#define SLOT_ATTEMPTS 4

int cs_reader_get_slot(struct cs_slot *out, const struct cs_pack_cache *packs,
		       struct cs_slots *slots, uint64_t id)
{
	int rc = cs_slots_get(slots, id, out);

	if (rc != -EAGAIN)
		return rc;
	packs->lock();
	rc = cs_slots_map(slots, id);
	packs->unlock();
	if (rc < 0)
		return rc;
	return cs_slots_get(slots, id, out);
}

static int open_large(struct cs_extent *out, const struct cs_dataset *dataset,
		      const struct cs_entry *entry, int flags)
{
	int fd = cs_large_open(dataset, entry, flags);

	/* The cache's file system may not support O_DIRECT. */
	if (fd == -EINVAL && (flags & O_DIRECT))
		fd = cs_large_open(dataset, entry, flags & ~O_DIRECT);
	if (fd < 0)
		return fd;
	out->fd = fd;
	out->alignment = 1;
	return 0;
}

/* In this function and the next, `end` is the offset in the pack at which the file's bytes end. */
static int open_pack_from_cache(struct cs_extent *out, const struct cs_pack_cache *packs,
				const struct cs_dataset *dataset, uint64_t end)
{
	const int rc = cs_pack_get(&out->pack, packs, dataset, out->slot.pack);

	if (rc != 0)
		return rc;
	out->alignment = out->pack->alignment;
	out->is_cut_short = !cs_pack_reaches(packs, out->pack, end);
	return out->is_cut_short ? -EBADMSG : 0;
}

static int open_pack_uncached(struct cs_extent *out, const struct cs_dataset *dataset, uint64_t end)
{
	struct cs_pack pack;
	const int rc = cs_pack_open(&pack, dataset, out->slot.pack);

	if (rc != 0)
		return rc;
	out->fd = pack.fd;
	out->alignment = pack.alignment;
	out->is_cut_short = pack.size < end;
	return out->is_cut_short ? -EBADMSG : 0;
}

/* Opens what `out->slot` names. On failure, the extent may still have to be closed. */
static int open_slot(struct cs_extent *out, const struct cs_pack_cache *packs,
		     const struct cs_dataset *dataset, const struct cs_entry *entry, int flags,
		     bool needs_own_fd)
{
	const uint64_t end = out->slot.offset + entry->size;

	if (out->slot.pack == CS_PACK_NONE)
		return -ENODATA;
	if (out->slot.pack == CS_PACK_LARGE)
		return open_large(out, dataset, entry, flags);
	if (!needs_own_fd) {
		const int rc = open_pack_from_cache(out, packs, dataset, end);

		if (rc != -EMFILE)
			return rc;
	}
	return open_pack_uncached(out, dataset, end);
}

int cs_reader_open(struct cs_extent *out, const struct cs_pack_cache *packs, struct cs_slots *slots,
		   const struct cs_entry *entry, int flags, bool needs_own_fd)
{
	int rc = -ENOENT;

	*out = (struct cs_extent){ .fd = -1 };
	for (int attempt = 0; rc == -ENOENT && attempt < SLOT_ATTEMPTS; attempt++) {
		rc = cs_reader_get_slot(&out->slot, packs, slots, entry->id);
		if (rc == 0)
			rc = open_slot(out, packs, slots->dataset, entry, flags, needs_own_fd);
	}
	if (rc < 0)
		cs_reader_close(out, packs);
	return rc;
}

void cs_reader_close(struct cs_extent *extent, const struct cs_pack_cache *packs)
{
	cs_pack_put(packs, extent->pack);
	if (extent->fd >= 0)
		SYS(close, extent->fd);
	extent->pack = NULL;
	extent->fd = -1;
}
