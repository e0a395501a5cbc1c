/* Builds the missing tables. The large files themselves are only read, so jobs go on using them. */
#include "cachestore/space/convert.h"

#include <fcntl.h>
#include <unistd.h>

#include "cachestore/host/runtime/miss_protocol.h"
#include "cachestore/space/drop.h"
#include "cachestore/space/liveness.h"
#include "cachestore/write/drive_files.h"
#include "cachestore/write/table_writer.h"

/* -EBADMSG: the file is damaged. */
static int convert(const struct cs_dataset *dataset, const struct cs_entry *entry,
		   uint64_t checksum, bool shared)
{
	const unsigned drive = cs_drive_choose(dataset, entry->id, cs_table_size(entry->size));
	struct cs_table_build build = {
		.dataset = dataset,
		.entry = entry,
		.fd = cs_large_open(dataset, entry, O_CLOEXEC),
		/* Nothing says which version the source gave for these bytes. */
		.seen = CS_SEEN_UNVERSIONED,
	};
	int rc;

	if (build.fd < 0)
		return build.fd;
	rc = cs_table_build(&build, drive);
	close(build.fd);
	if (rc < 0)
		return rc;
	if (build.checksum == checksum)
		return cs_table_install(&build, drive, shared);
	cs_table_discard(&build, drive);
	return -EBADMSG;
}

static int convert_if_needed(struct cs_liveness *liveness, struct cs_liveness_file file, void *arg)
{
	const uint64_t id = file.entry->id;
	const struct cs_liveness_large *large = cs_liveness_find_large(liveness, id);
	uint64_t *lost_files = arg;
	struct cs_slot slot;
	int rc;

	if (!large || !large->lacks_table)
		return 0;
	rc = cs_slots_get(liveness->slots, id, &slot);
	if (rc == 0)
		rc = convert(liveness->slots->dataset, file.entry, slot.checksum, large->exposed);
	if (rc == -ENOSPC || rc == -EDQUOT)
		return 0;
	if (rc != -EBADMSG)
		return rc;
	(*lost_files)++;
	return cs_drop_large(liveness->slots, id);
}

int cs_convert_large(const struct cs_index *index, struct cs_slots *slots, uint64_t *lost_files)
{
	struct cs_liveness liveness = { .index = index, .slots = slots };
	int rc = cs_liveness_scan(&liveness);

	if (rc == 0)
		rc = cs_liveness_each(&liveness, convert_if_needed, lost_files);
	cs_liveness_release(&liveness);
	return rc;
}
