#include "tools/fill/missing.h"

#include <stdlib.h>
#include <string.h>

#include "tools/util/array.h"

struct item {
	struct order order;
	struct store_file file;
	char path[];
};

static bool is_wanted(const struct missing *missing, const struct cs_entry *entry)
{
	return cs_slots_lack(missing->slots, entry) &&
	       (!entry->shard || array_find_by_id(missing->shards, missing->shard_count,
						  sizeof(uint64_t), entry->shard));
}

static int open_item(struct missing *missing, struct order **out)
{
	const struct cs_entry *entry = &missing->scan.entry;
	struct cs_shard shard = { .file = *entry };
	struct item *item;
	char path[PATH_MAX];
	int rc = entry->shard ? cs_shard_find(missing->index, entry->shard, &shard, path)
			      : cs_scan_path(&missing->scan, path);

	if (rc < 0)
		return rc;
	item = malloc(sizeof(*item) + strlen(path) + 1);
	if (!item)
		return -ENOMEM;
	item->order = (struct order){ item->path, shard.file, entry->place, entry->size };
	stpcpy(item->path, path);
	rc = store_begin(missing->store, &item->file, entry);
	if (rc < 0) {
		free(item);
		return rc;
	}
	*out = &item->order;
	return 1;
}

static int next(struct orders *orders, struct order **out)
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

static int put(struct orders *orders, struct order *order, uint64_t at, const char *data,
	       size_t length)
{
	return store_put(((struct missing *)orders)->store, &((struct item *)order)->file, at, data,
			 length);
}

static int end(struct orders *orders, struct order *order, bool whole)
{
	int rc = store_end(((struct missing *)orders)->store, &((struct item *)order)->file, whole);

	free(order);
	return rc;
}

struct orders *missing_orders(struct missing *missing)
{
	missing->orders = (struct orders){ next, put, end };
	missing->scanning = cs_scan_all(&missing->scan, missing->index);
	return &missing->orders;
}
