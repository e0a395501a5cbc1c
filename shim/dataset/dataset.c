/*
 * Opens, loads and closes one dataset. Its definition is read when the cache is, but its index is
 * mapped only at the first access, so a program pays little for datasets that it does not use.
 */
#include "shim/dataset/dataset.h"

#include <string.h>
#include <sys/param.h>

#include "cachestore/host/read/pin.h"
#include "cachestore/host/read/source.h"
#include "shim/base/critical.h"
#include "shim/base/log.h"
#include "shim/dataset/fault.h"
#include "shim/dataset/source_dir.h"
#include "shim/dataset/warn.h"

static struct dataset *open_datasets; /* guarded by the lock */

bool dataset_error_is_shortage(int rc)
{
	return rc == -EMFILE || rc == -ENFILE || rc == -ENOMEM;
}

static bool describe(struct dataset *dataset, const char *name, int rc)
{
	const struct cs_definition *definition = &dataset->stored.definition;

	if (rc == 0) {
		dataset->prefix = cs_definition_get(definition, CS_KEY_PREFIX, NULL);
		dataset->source = cs_definition_get(definition, CS_KEY_SOURCE, NULL);
		dataset->in_place = cs_is_in_place(dataset->source, dataset->prefix);
		dataset->unpacked = cs_definition_get(definition, CS_KEY_UNPACK, NULL);
		dataset->pooled = cs_definition_get(definition, CS_KEY_NODES, NULL);
		dataset->immutable =
			config.immutable || cs_definition_get(definition, CS_KEY_IMMUTABLE, NULL);
	} else if (cs_cache_prefix_of(dataset->prefix_buffer, name)) {
		/* The name still says where to answer EIO, unless the files are really there. */
		dataset->prefix = dataset->prefix_buffer;
		dataset->in_place = source_dir_has_names(dataset->prefix);
		dataset->state = rc;
	} else {
		log_warn("cannot read '%s': %s", dataset->stored.dir, cs_strerror(rc));
		return false;
	}
	dataset->prefix_length = strlen(dataset->prefix);
	return true;
}

static int map_index(struct dataset *dataset)
{
	int fd;

	if (!dataset->pin)
		return cs_index_open(&dataset->index, &dataset->stored);
	fd = cs_pin_open(&dataset->index, &dataset->stored, dataset->pin);
	dataset->pin_lock = cache_lock_adopt(fd);
	return MIN(fd, 0);
}

static int open_index(struct dataset *dataset)
{
	int rc;

	if (dataset->index.map_length)
		return 0;
	cs_mapping_latest = (struct cs_mapping){ 0 };
	rc = map_index(dataset);
	if (fault_latest_is_intact())
		return rc;
	cs_index_close(&dataset->index);
	return -EIO;
}

static struct dataset *create(void)
{
	struct dataset *dataset = sys_allocate(sizeof(*dataset));

	if (dataset) {
		dataset->next_open = open_datasets;
		open_datasets = dataset;
	}
	return dataset;
}

static void remove_from_open_list(const struct dataset *dataset)
{
	struct dataset **link = &open_datasets;

	critical_lock();
	while (*link != dataset)
		link = &(*link)->next_open;
	*link = dataset->next_open;
	critical_unlock();
}

int dataset_open(struct dataset **out, const char *name, int cache_error)
{
	struct dataset *dataset = create();
	int rc = dataset ? cs_dataset_read(&dataset->stored, &config.cache, name) : -ENOMEM;
	bool foreign = rc == -ENOENT || rc == -ENOTDIR || rc == -EACCES;

	*out = NULL;
	if (!dataset)
		return rc;
	if (!foreign && !dataset_error_is_shortage(rc) &&
	    describe(dataset, name, cache_error ? cache_error : rc)) {
		dataset->pin = cs_pin_find(config.pins, name);
		/* At once, since the program may close the descriptor by which the job holds it. */
		if (dataset->pin && dataset->state == 0)
			open_index(dataset);
		*out = dataset;
		return 0;
	}
	dataset_close(dataset);
	return dataset_error_is_shortage(rc) ? rc : 0;
}

struct dataset *dataset_open_removed(const struct dataset *old, int error)
{
	struct dataset *dataset = create();

	if (!dataset)
		return NULL;
	dataset->stored = old->stored;
	describe(dataset, old->stored.name, 0);
	dataset->pin = old->pin;
	dataset->used = old->used;
	dataset->state = error;
	return dataset;
}

struct dataset *dataset_open_missing(const char *prefix)
{
	struct dataset *dataset = create();
	char name[CS_NAME_MAX];

	if (!dataset)
		return NULL;
	dataset->prefix = dataset->prefix_buffer;
	dataset->prefix_length = stpcpy(dataset->prefix_buffer, prefix) - dataset->prefix;
	dataset->is_missing = true;
	cs_cache_name_of(name, prefix);
	dataset->state = cs_dataset_read(&dataset->stored, &config.cache, name) ?: -ENOENT;
	return dataset;
}

void dataset_lock_in_use(struct dataset *dataset)
{
	dataset->used = true;
	if (!dataset->in_use_lock)
		dataset->in_use_lock =
			cache_lock_adopt(cs_access_stats_lock_in_use(&dataset->stored));
}

void dataset_close(struct dataset *dataset)
{
	remove_from_open_list(dataset);
	cache_lock_release(dataset->in_use_lock);
	cache_lock_release(dataset->pin_lock);
	cs_access_stats_close(&dataset->access_stats);
	cs_dirty_set_close(&dataset->dirty);
	cs_slots_close(&dataset->slots);
	cs_index_close(&dataset->index);
	SYS(munmap, dataset, sizeof(*dataset));
}

static int open_dirty_set(struct dataset *dataset)
{
	const int rc = cs_dirty_set_open(&dataset->dirty, config.cache.dir, dataset->prefix, false);

	if (rc == 0)
		dataset->dirty_mapping = cs_mapping_latest;
	/* Where no table can be made, nobody has marked anything. */
	return rc == -EROFS || rc == -EACCES || rc == -ENOSPC || rc == -EDQUOT ? 0 : rc;
}

/* Without its counts, a dataset is still served. */
static void open_access_stats(struct dataset *dataset)
{
	const int rc = cs_access_stats_open(&dataset->access_stats, &dataset->stored);

	if (rc == 0)
		dataset->access_stats_mapping = cs_mapping_latest;
	else
		log_debug("cannot count the opens of '%s': %s", dataset->prefix, cs_strerror(rc));
	/* A signal handler reads that. */
	atomic_signal_fence(memory_order_seq_cst);
}

static void load(struct dataset *dataset, int *error)
{
	int rc = 0;

	/* First, so that writes are marked for others even if our index is of no use. */
	if (dataset->in_place && !dataset->dirty.table)
		rc = open_dirty_set(dataset);
	if (rc == 0)
		rc = dataset->lost & DATASET_INDEX ? -EIO : open_index(dataset);
	if (rc == 0)
		rc = cs_slots_open(&dataset->slots, &dataset->stored, dataset->index.next_id,
				   false);
	if (rc == 0 && !dataset->access_stats.file)
		open_access_stats(dataset);
	cs_access_stats_touch(&dataset->access_stats);
	dataset_lock_in_use(dataset);
	if (dataset_error_is_shortage(rc))
		*error = rc;
	else
		dataset->state = rc < 0 ? rc : 1;
}

int dataset_load(struct dataset *dataset)
{
	int shortage = 0;

	if (dataset->state == 0) {
		critical_lock();
		if (dataset->state == 0)
			load(dataset, &shortage);
		critical_unlock();
	}
	if (dataset->state >= 0)
		return shortage;
	warn_unreadable(dataset, "the index", dataset->state);
	return dataset->state;
}

/* Returns the part whose mapping has the address, or 0. */
static unsigned find_part(const struct dataset *dataset, const void *address,
			  struct cs_mapping *out)
{
	const struct {
		enum dataset_part part;
		struct cs_mapping mapping;
	} parts[] = {
		{ DATASET_INDEX, { (void *)dataset->index.tree.map, dataset->index.map_length } },
		{ DATASET_SLOTS, cs_slots_mapping_at(&dataset->slots, address) },
		{ DATASET_DIRTY_SET, dataset->dirty_mapping },
		{ DATASET_ACCESS_STATS, dataset->access_stats_mapping },
	};

	for (size_t i = 0; i < sizeof(parts) / sizeof(*parts); i++) {
		if (cs_mapping_has(parts[i].mapping, address)) {
			*out = parts[i].mapping;
			return parts[i].part;
		}
	}
	return 0;
}

static void note_losses(struct dataset *dataset, unsigned parts)
{
	dataset->lost |= parts;
	/* Without the index, what is open goes on at the source, as it does after a write. */
	if ((parts & DATASET_DIRTY_SET) ||
	    ((parts & DATASET_INDEX) && !dataset_forbids_source(dataset)))
		dataset->dirty_is_lost = true;
}

bool dataset_note_fault(const void *address, struct cs_mapping *mapping, bool *is_first_fault)
{
	for (struct dataset *dataset = open_datasets; dataset; dataset = dataset->next_open) {
		const unsigned part = find_part(dataset, address, mapping);

		if (!part)
			continue;
		if (part == DATASET_INDEX)
			dataset->state = -EIO;
		*is_first_fault = !(dataset->lost & part);
		note_losses(dataset, part);
		return true;
	}
	return false;
}

void dataset_inherit_losses(struct dataset *dataset, const struct dataset *old)
{
	if (dataset->stored.seed == old->stored.seed)
		note_losses(dataset, old->lost);
}

bool dataset_index_was_lost(const struct dataset *dataset)
{
	const volatile char *map = dataset->index.tree.map;

	/*
	 * The page in which a file was cut reads as zeros from there on. Only a later
	 * one faults.
	 */
	(void)map[dataset->index.map_length - 1];
	if (!(dataset->lost & DATASET_INDEX))
		return false;
	warn_unreadable(dataset, "the index", -EIO);
	return true;
}

int dataset_forbids_source(const struct dataset *dataset)
{
	if (dataset->pin)
		return -ESTALE;
	return config.misses_fail ? -EIO : 0;
}

bool dataset_lies_below(const struct dataset *dataset, const char *path, size_t length)
{
	return dataset->prefix_length > length && dataset->prefix[length] == '/' &&
	       memcmp(dataset->prefix, path, length) == 0;
}

bool dataset_check(struct dataset *dataset)
{
	if (dataset->is_missing)
		return source_dir_has_names(dataset->prefix);
	if (dataset->lost & DATASET_SLOTS)
		warn_unreadable(dataset, "the slots", -EIO);
	if (dataset->lost & DATASET_DIRTY_SET)
		warn_unreadable(dataset, "the record of writes", -EIO);
	if (dataset->state == 0 || !cs_dirty_set_is_lost(&dataset->dirty))
		return false;
	dataset->dirty_is_lost = true;
	return true;
}
