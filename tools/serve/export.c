/* Opens the dataset that a request names by its prefix, and reads its cached files. */
#include "tools/serve/export.h"

#include <stdlib.h>
#include <string.h>

#include "cachestore/host/runtime/access_stats.h"
#include "cachestore/host/runtime/damage.h"
#include "tools/serve/unconverted.h"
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
	if (rc == -ENOTDIR || rc == -EACCES)
		return -ENOENT;
	if (rc != 0)
		return rc;
	/* The name of a long prefix is a hash, which another prefix may have too. */
	if (strcmp(cs_definition_get(&dataset->definition, CS_KEY_PREFIX, NULL), prefix) != 0)
		return -ENOENT;
	return 0;
}

/* This keeps a dataset that only other nodes read from being evicted as idle. */
static void note_access(const struct cs_dataset *dataset)
{
	struct cs_access_stats stats = { 0 };

	cs_access_stats_open(&stats, dataset);
	cs_access_stats_touch(&stats);
	cs_access_stats_close(&stats);
}

static int open_parts(struct exported *exported, const struct cs_cache *cache, const char *prefix)
{
	int rc;

	exported->packs = cs_pack_cache_create(CS_PACK_CACHE_SMALL, NULL, NULL);
	if (!exported->packs)
		return -ENOMEM;
	rc = read_dataset(&exported->dataset, cache, prefix);
	if (rc != 0)
		return rc;
	rc = cs_index_open(&exported->index, &exported->dataset);
	if (rc != 0)
		return rc;
	return cs_slots_open(&exported->slots, &exported->dataset, exported->index.next_id, false);
}

int export_open(struct exported **out, const struct cs_cache *cache, const char *prefix)
{
	struct exported *exported = calloc(1, sizeof(*exported));
	int rc;

	if (!exported)
		return -ENOMEM;
	rc = open_parts(exported, cache, prefix);
	if (rc != 0) {
		export_close(exported);
		return rc;
	}
	exported->source_identity = source_identity(&exported->dataset.definition);
	note_access(&exported->dataset);
	*out = exported;
	return 0;
}

void export_close(struct exported *exported)
{
	if (!exported)
		return;
	cs_pack_cache_destroy(exported->packs);
	cs_slots_close(&exported->slots);
	cs_index_close(&exported->index);
	free(exported);
}

bool export_stamp(struct exported *exported, const struct cs_entry *entry, uint32_t *out)
{
	struct cs_slot slot;

	if (cs_reader_get_slot(&slot, exported->packs, &exported->slots, entry->id) < 0)
		return false;
	*out = (uint32_t)slot.checksum;
	return slot.pack == CS_PACK_LARGE;
}

bool export_read(struct exported *exported, const struct cs_entry *entry, char *data, size_t length,
		 uint64_t offset)
{
	int rc = cs_reader_read(exported->packs, &exported->slots, entry, data, length, offset);

	if (rc == CS_READER_NO_TABLE)
		rc = unconverted_read(&exported->slots, entry, data, length, offset);
	if (cs_reader_is_damage(&exported->dataset, rc))
		cs_damage_report(&exported->dataset, entry->id);
	return rc == 0;
}
