#include "tools/ingest/missing.h"

#include <stdlib.h>
#include <string.h>

#include "cachestore/read/index_query.h"
#include "cachestore/write/slot_update.h"
#include "tools/util/array.h"

static bool is_wanted(const struct missing *missing, const struct cs_entry *entry)
{
	return cs_slots_is_uncached(missing->slots, entry) &&
	       (!missing->only || cs_id_set_has(missing->only, entry->id)) &&
	       !(missing->except && cs_id_set_has(missing->except, entry->id)) &&
	       (!entry->shard || array_find_by_id(missing->shards, missing->shard_count,
						  sizeof(uint64_t), entry->shard));
}

int missing_item_open(struct missing_item **out, size_t size, const struct cs_index *index,
		      uint64_t position, struct ingest *store)
{
	struct cs_shard holder = { 0 };
	struct ingest_file file;
	struct cs_entry entry;
	char path[PATH_MAX], shard_path[PATH_MAX], *memory, *names;
	int rc = cs_index_at(index, position, &entry, path) ?: ingest_begin(store, &file, &entry);

	if (rc != 0)
		return rc;
	holder.file = entry;
	*shard_path = '\0';
	rc = entry.shard ? cs_shard_find(index, entry.shard, &holder, shard_path) : 0;
	memory = rc == 0 ? calloc(1, size + strlen(path) + strlen(shard_path) + 2) : NULL;
	if (!memory) {
		ingest_end(store, &file, false);
		return rc ?: -ENOMEM;
	}
	names = memory + size;
	stpcpy(stpcpy(names, path) + 1, shard_path);
	holder.path = entry.shard ? names + strlen(path) + 1 : names;
	*out = (struct missing_item *)(void *)memory;
	**out = (struct missing_item){ { holder.path, holder.file, entry.locator, entry.size,
					 .named = { names, &(*out)->file.entry } },
				       file };
	return 0;
}

/* A file that does not fit is passed over, since a smaller one may. */
static int open_item(struct missing *missing, struct transfer **out)
{
	struct missing_item *item;
	int rc = missing_item_open(&item, sizeof(*item), missing->index,
				   cs_scan_tell(&missing->scan), missing->store);

	if (rc != 0)
		return rc == INGEST_NO_ROOM ? 0 : rc;
	*out = &item->order;
	return 1;
}

static int next(struct transfer_queue *orders, struct transfer **out)
{
	struct missing *missing = (struct missing *)orders;
	int rc = 0;

	while (rc == 0 && missing->scanning > 0) {
		if (is_wanted(missing, &missing->scan.entry))
			rc = open_item(missing, out);
		missing->scanning = cs_scan_next(&missing->scan);
	}
	return rc ?: missing->scanning;
}

static int put(struct transfer_queue *orders, struct transfer *order, uint64_t at, const char *data,
	       size_t length)
{
	return ingest_put(((struct missing *)orders)->store, &((struct missing_item *)order)->file,
			  at, data, length);
}

static int end(struct transfer_queue *orders, struct transfer *order, bool whole)
{
	int rc = ingest_end(((struct missing *)orders)->store,
			    &((struct missing_item *)order)->file, whole);

	free(order);
	return rc;
}

struct transfer_queue *missing_transfers(struct missing *missing)
{
	missing->orders = (struct transfer_queue){ next, put, end };
	missing->scanning = cs_scan_all(&missing->scan, missing->index);
	return &missing->orders;
}
