#include "tools/serve/export.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "cachestore/host/base/hash.h"
#include "cachestore/host/read/large.h"
#include "cachestore/host/runtime/access_stats.h"
#include "tools/source/common/source.h"

static int read_dataset(struct cs_dataset *dataset, const struct cs_cache *cache,
			const char *prefix)
{
	char name[CS_NAME_MAX];
	int rc;

	if (*prefix != '/')
		return -ENOENT;
	cs_cache_name_of(name, prefix);
	rc = cs_dataset_read(dataset, cache, name);
	if (rc == -ENOTDIR || rc == -EACCES ||
	    (rc == 0 &&
	     strcmp(cs_definition_get(&dataset->definition, CS_KEY_PREFIX, NULL), prefix) != 0))
		return -ENOENT;
	return rc;
}

/* So that it is not evicted as idle. */
static void note_use(const struct cs_dataset *dataset)
{
	struct cs_access_stats usage = { 0 };

	cs_access_stats_open(&usage, dataset);
	cs_access_stats_touch(&usage);
	cs_access_stats_close(&usage);
}

int export_open(struct exported **out, const struct cs_cache *cache, const char *prefix)
{
	struct exported *offer = calloc(1, sizeof(*offer));
	int rc;

	if (!offer)
		return -ENOMEM;
	rc = read_dataset(&offer->dataset, cache, prefix);
	rc = rc ?: cs_index_open(&offer->index, &offer->dataset);
	rc = rc ?: cs_slots_open(&offer->slots, &offer->dataset, offer->index.next_id, false);
	if (rc != 0) {
		export_close(offer);
		return rc;
	}
	offer->packs.dataset = &offer->dataset;
	offer->identity = source_identity(&offer->dataset.definition);
	note_use(&offer->dataset);
	*out = offer;
	return 0;
}

void export_close(struct exported *offer)
{
	if (!offer)
		return;
	cs_packs_close(&offer->packs);
	cs_slots_close(&offer->slots);
	cs_index_close(&offer->index);
	free(offer);
}

bool export_read(struct exported *offer, const struct cs_entry *entry, char *data, size_t length,
		 uint64_t offset)
{
	struct cs_slot slot;
	struct cs_pack pack;
	bool whole;
	int fd;

	if (cs_slots_map(&offer->slots, entry->id) < 0 ||
	    cs_slots_get(&offer->slots, entry->id, &slot) < 0 || slot.pack == CS_PACK_NONE)
		return false;
	if (slot.pack == CS_PACK_LARGE)
		fd = cs_large_open(&offer->dataset, entry, O_CLOEXEC);
	else
		fd = cs_packs_get(&offer->packs, slot.pack, &pack) ?: pack.fd;
	if (fd < 0)
		return false;
	whole = pread(fd, data, length, (off_t)(slot.offset + offset)) == (ssize_t)length;
	if (slot.pack == CS_PACK_LARGE)
		close(fd);
	return whole && (length < entry->size || cs_checksum(offer->dataset.seed, entry->id, 0,
							     data, length) == slot.checksum);
}
