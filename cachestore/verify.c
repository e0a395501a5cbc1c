#include "cachestore/verify.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/param.h>
#include <unistd.h>

#include "cachestore/hash.h"
#include "cachestore/io.h"
#include "cachestore/large.h"
#include "cachestore/pack.h"

/* The latest packs stay open. A fill writes two at a time, in about the order of the index. */
#define OPEN_PACKS 16

struct verify {
	const struct cs_dataset *dataset;
	char *block;
	struct {
		uint32_t number;
		int fd;
	} packs[OPEN_PACKS];
};

static int open_pack(struct verify *verify, uint32_t number)
{
	__auto_type place = &verify->packs[number % OPEN_PACKS];
	struct cs_pack pack;
	int rc;

	if (place->number == number)
		return place->fd;
	rc = cs_pack_open(&pack, verify->dataset, number);
	if (rc < 0)
		return rc;
	if (place->number != CS_PACK_NONE)
		close(place->fd);
	place->number = number;
	return place->fd = pack.fd;
}

static int check_bytes(struct verify *verify, int fd, const struct cs_entry *entry,
		       struct cs_slot slot)
{
	uint64_t sum = 0;

	for (uint64_t at = 0; at < entry->size; at += CS_CHECKSUM_BLOCK) {
		const size_t length = MIN(entry->size - at, CS_CHECKSUM_BLOCK);
		int rc = cs_read_at(fd, verify->block, length, slot.offset + at);

		if (rc < 0)
			return rc;
		sum += cs_checksum(verify->dataset->seed, entry->id, at, verify->block, length);
	}
	return sum == slot.checksum ? 0 : -EBADMSG;
}

static int check_file(struct verify *verify, const struct cs_entry *entry, struct cs_slot slot)
{
	const bool large = slot.pack == CS_PACK_LARGE;
	int fd = large ? cs_large_open(verify->dataset, entry, O_CLOEXEC)
		       : open_pack(verify, slot.pack);
	int rc = fd < 0 ? fd : check_bytes(verify, fd, entry, slot);

	if (large && fd >= 0)
		close(fd);
	return rc == -ENOENT || rc == -EIO ? -EBADMSG : rc;
}

int cs_verify(const struct cs_index *index, struct cs_slots *slots,
	      void (*lost)(const char *path, void *arg), void *arg)
{
	struct verify verify = { slots->dataset, malloc(CS_CHECKSUM_BLOCK) };
	char path[PATH_MAX];
	struct cs_scan scan;
	struct cs_slot slot;
	int rc = verify.block ? cs_scan_all(&scan, index) : -ENOMEM;

	for (; rc > 0; rc = cs_scan_next(&scan)) {
		const struct cs_entry *entry = &scan.entry;

		/* A segment that cannot be mapped is for cs_reclaim() to mend. */
		if (!cs_entry_has_bytes(entry) || cs_slots_map(slots, entry->id) < 0 ||
		    cs_slots_get(slots, entry->id, &slot) < 0 || slot.pack == CS_PACK_NONE)
			continue;
		rc = check_file(&verify, entry, slot);
		if (rc == -EBADMSG && (rc = cs_scan_path(&scan, path)) == 0) {
			cs_slots_swap(slots, entry->id, slot, (struct cs_slot){ 0 });
			lost(path, arg);
		}
		if (rc < 0)
			break;
	}
	for (int i = 0; i < OPEN_PACKS; i++)
		if (verify.packs[i].number != CS_PACK_NONE)
			close(verify.packs[i].fd);
	free(verify.block);
	return rc;
}
