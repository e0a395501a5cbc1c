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

static struct mount *open_mounts; /* guarded by the lock */

bool mount_error_is_shortage(int rc)
{
	return rc == -EMFILE || rc == -ENFILE || rc == -ENOMEM;
}

static bool describe(struct mount *mount, const char *name, int rc)
{
	const struct cs_definition *definition = &mount->dataset.definition;

	if (rc == 0) {
		mount->prefix = cs_definition_get(definition, CS_KEY_PREFIX, NULL);
		mount->source = cs_definition_get(definition, CS_KEY_SOURCE, NULL);
		mount->in_place = cs_is_in_place(mount->source, mount->prefix);
		mount->unpacked = cs_definition_get(definition, CS_KEY_UNPACK, NULL);
		mount->pooled = cs_definition_get(definition, CS_KEY_NODES, NULL);
		mount->immutable =
			config.immutable || cs_definition_get(definition, CS_KEY_IMMUTABLE, NULL);
	} else if (cs_cache_prefix_of(mount->spelled_prefix, name)) {
		/* The name still says where to answer EIO, unless the files are really there. */
		mount->prefix = mount->spelled_prefix;
		mount->in_place = mount_prefix_is_real(mount->prefix);
		mount->state = rc;
	} else {
		log_warn("cannot read '%s': %s", mount->dataset.dir, cs_strerror(rc));
		return false;
	}
	mount->prefix_length = strlen(mount->prefix);
	return true;
}

static int map_index(struct mount *mount)
{
	int fd;

	if (!mount->pin)
		return cs_index_open(&mount->index, &mount->dataset);
	fd = cs_pin_open(&mount->index, &mount->dataset, mount->pin);
	mount->pin_hold = cache_lock_adopt(fd);
	return MIN(fd, 0);
}

static int open_index(struct mount *mount)
{
	int rc;

	if (mount->index.map_length)
		return 0;
	cs_mapping_latest = (struct cs_mapping){ 0 };
	rc = map_index(mount);
	if (fault_spared_latest())
		return rc;
	cs_index_close(&mount->index);
	return -EIO;
}

static struct mount *create(void)
{
	struct mount *mount = sys_allocate(sizeof(*mount));

	if (mount) {
		mount->next_open = open_mounts;
		open_mounts = mount;
	}
	return mount;
}

static void unlist(const struct mount *mount)
{
	struct mount **link = &open_mounts;

	critical_lock();
	while (*link != mount)
		link = &(*link)->next_open;
	*link = mount->next_open;
	critical_unlock();
}

int mount_open(struct mount **out, const char *name, int cache_error)
{
	struct mount *mount = create();
	int rc = mount ? cs_dataset_read(&mount->dataset, &config.cache, name) : -ENOMEM;
	bool foreign = rc == -ENOENT || rc == -ENOTDIR || rc == -EACCES;

	*out = NULL;
	if (!mount)
		return rc;
	if (!foreign && !mount_error_is_shortage(rc) &&
	    describe(mount, name, cache_error ? cache_error : rc)) {
		mount->pin = cs_pin_find(config.pins, name);
		/* At once, since the program may close the descriptor by which the job holds it. */
		if (mount->pin && mount->state == 0)
			open_index(mount);
		*out = mount;
		return 0;
	}
	mount_close(mount);
	return mount_error_is_shortage(rc) ? rc : 0;
}

struct mount *mount_open_removed(const struct mount *old, int error)
{
	struct mount *mount = create();

	if (!mount)
		return NULL;
	mount->dataset = old->dataset;
	describe(mount, old->dataset.name, 0);
	mount->pin = old->pin;
	mount->used = old->used;
	mount->state = error;
	return mount;
}

struct mount *mount_open_missing(const char *prefix)
{
	struct mount *mount = create();
	char name[CS_NAME_MAX];

	if (!mount)
		return NULL;
	mount->prefix = mount->spelled_prefix;
	mount->prefix_length = stpcpy(mount->spelled_prefix, prefix) - mount->prefix;
	mount->is_missing = true;
	cs_cache_name_of(name, prefix);
	mount->state = cs_dataset_read(&mount->dataset, &config.cache, name) ?: -ENOENT;
	return mount;
}

void mount_attend(struct mount *mount)
{
	mount->used = true;
	if (!mount->presence)
		mount->presence = cache_lock_adopt(cs_access_stats_attend(&mount->dataset));
}

void mount_close(struct mount *mount)
{
	unlist(mount);
	cache_lock_release(mount->presence);
	cache_lock_release(mount->pin_hold);
	cs_access_stats_close(&mount->usage);
	cs_dirty_set_close(&mount->written);
	cs_slots_close(&mount->slots);
	cs_index_close(&mount->index);
	SYS(munmap, mount, sizeof(*mount));
}

static int open_marks(struct mount *mount)
{
	const int rc = cs_dirty_set_open(&mount->written, config.cache.dir, mount->prefix, false);

	if (rc == 0)
		mount->written_mapping = cs_mapping_latest;
	/* Where no table can be made, nobody has marked anything. */
	return rc == -EROFS || rc == -EACCES || rc == -ENOSPC || rc == -EDQUOT ? 0 : rc;
}

/* Without its counts, a dataset is still served. */
static void open_usage(struct mount *mount)
{
	const int rc = cs_access_stats_open(&mount->usage, &mount->dataset);

	if (rc == 0)
		mount->usage_mapping = cs_mapping_latest;
	else
		log_debug("cannot count the opens of '%s': %s", mount->prefix, cs_strerror(rc));
	/* A signal handler reads that. */
	atomic_signal_fence(memory_order_seq_cst);
}

static void load(struct mount *mount, int *error)
{
	int rc = 0;

	/* First, so that writes are marked for others even if our index is of no use. */
	if (mount->in_place && !mount->written.table)
		rc = open_marks(mount);
	if (rc == 0)
		rc = mount->lost & MOUNT_INDEX ? -EIO : open_index(mount);
	if (rc == 0)
		rc = cs_slots_open(&mount->slots, &mount->dataset, mount->index.next_id, false);
	if (rc == 0 && !mount->usage.file)
		open_usage(mount);
	cs_access_stats_touch(&mount->usage);
	mount_attend(mount);
	if (mount_error_is_shortage(rc))
		*error = rc;
	else
		mount->state = rc < 0 ? rc : 1;
}

int mount_load(struct mount *mount)
{
	int shortage = 0;

	if (mount->state == 0) {
		critical_lock();
		if (mount->state == 0)
			load(mount, &shortage);
		critical_unlock();
	}
	if (mount->state >= 0)
		return shortage;
	mount_warn(mount, "the index", mount->state);
	return mount->state;
}

/* Returns the part whose mapping has the address, or 0. */
static unsigned find_part(const struct mount *mount, const void *address, struct cs_mapping *out)
{
	const struct {
		enum mount_part part;
		struct cs_mapping mapping;
	} parts[] = {
		{ MOUNT_INDEX, { (void *)mount->index.tree.map, mount->index.map_length } },
		{ MOUNT_SLOTS, cs_slots_mapping_at(&mount->slots, address) },
		{ MOUNT_MARKS, mount->written_mapping },
		{ MOUNT_USAGE, mount->usage_mapping },
	};

	for (size_t i = 0; i < sizeof(parts) / sizeof(*parts); i++) {
		if (cs_mapping_has(parts[i].mapping, address)) {
			*out = parts[i].mapping;
			return parts[i].part;
		}
	}
	return 0;
}

static void note_losses(struct mount *mount, unsigned parts)
{
	mount->lost |= parts;
	/* Without the index, what is open goes on at the source, as it does after a write. */
	if ((parts & MOUNT_MARKS) || ((parts & MOUNT_INDEX) && !mount_forbids_source(mount)))
		mount->written_is_lost = true;
}

bool mount_lose(const void *address, struct cs_mapping *mapping, bool *is_news)
{
	for (struct mount *mount = open_mounts; mount; mount = mount->next_open) {
		const unsigned part = find_part(mount, address, mapping);

		if (!part)
			continue;
		if (part == MOUNT_INDEX)
			mount->state = -EIO;
		*is_news = !(mount->lost & part);
		note_losses(mount, part);
		return true;
	}
	return false;
}

void mount_inherit_losses(struct mount *mount, const struct mount *old)
{
	if (mount->dataset.seed == old->dataset.seed)
		note_losses(mount, old->lost);
}

bool mount_index_was_lost(const struct mount *mount)
{
	const volatile char *map = mount->index.tree.map;

	/*
	 * The page in which a file was cut reads as zeros from there on. Only a later
	 * one faults.
	 */
	(void)map[mount->index.map_length - 1];
	if (!(mount->lost & MOUNT_INDEX))
		return false;
	mount_warn(mount, "the index", -EIO);
	return true;
}

int mount_forbids_source(const struct mount *mount)
{
	if (mount->pin)
		return -ESTALE;
	return config.misses_fail ? -EIO : 0;
}

bool mount_lies_below(const struct mount *mount, const char *path, size_t length)
{
	return mount->prefix_length > length && mount->prefix[length] == '/' &&
	       memcmp(mount->prefix, path, length) == 0;
}

bool mount_check(struct mount *mount)
{
	if (mount->is_missing)
		return mount_prefix_is_real(mount->prefix);
	if (mount->lost & MOUNT_SLOTS)
		mount_warn(mount, "the slots", -EIO);
	if (mount->lost & MOUNT_MARKS)
		mount_warn(mount, "the record of writes", -EIO);
	if (mount->state == 0 || !cs_dirty_set_is_lost(&mount->written))
		return false;
	mount->written_is_lost = true;
	return true;
}
