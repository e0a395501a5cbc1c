#include "shim/dataset/mount.h"

#include <dirent.h>
#include <string.h>
#include <sys/param.h>

#include "cachestore/host/base/hash.h"
#include "cachestore/host/read/pin.h"
#include "cachestore/host/read/source.h"
#include "cachestore/host/runtime/prefixes.h"
#include "shim/base/critical.h"
#include "shim/base/log.h"
#include "shim/base/sigbus.h"
#include "shim/dataset/fault.h"
#include "shim/dataset/tagged_fd.h"

/*
 * Set when a write could not be marked for others to see. This process, at least, then takes all of
 * every in-place dataset from its source.
 */
static atomic_bool marks_were_lost;

static struct mount *open_mounts; /* guarded by the lock */

static bool has_names(const char *dir)
{
	_Alignas(struct dirent64) char buffer[512] = "";
	int fd = sys_open(dir, O_RDONLY | O_DIRECTORY | O_CLOEXEC), names = 0;

	if (fd < 0)
		return false;
	for (long n; names <= 2 && (n = SYS(getdents64, fd, buffer, sizeof(buffer))) > 0;)
		for (long at = 0; at < n; names++)
			at += ((const struct dirent64 *)(buffer + at))->d_reclen;
	SYS(close, fd);
	return names > 2;
}

bool mount_prefix_is_real(const char *prefix)
{
	return has_names(prefix);
}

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
		mount->in_place = has_names(mount->prefix);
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

static bool is_first_warning(const struct mount *mount, int kind)
{
	static _Atomic uint64_t warned[64];
	const uint64_t key = cs_hash(mount->prefix, mount->prefix_length, kind) | 1;

	for (size_t i = 0; i < sizeof(warned) / sizeof(*warned); i++) {
		uint64_t seen = 0;

		if (atomic_compare_exchange_strong(&warned[i], &seen, key))
			return true;
		if (seen == key)
			break;
	}
	return false;
}

void mount_warn(const struct mount *mount, const char *what, int rc)
{
	const char *remedy = " (using the source where it can; 'larder verify --repair' mends it)";

	if (!is_first_warning(mount, 0))
		return;
	if (mount->is_missing)
		log_warn("cannot serve '%s', which was in the cache '%s' when the job started: %s "
			 "(fill it again, or unset " CS_PREFIXES_VARIABLE
			 " to use the path for other files)",
			 mount->prefix, config.cache.dir,
			 mount->state == -ENOENT ? "it has been removed"
						 : cs_strerror(mount->state));
	else if (mount->state == -ENOENT)
		log_warn("'%s' has been removed from the cache '%s'", mount->prefix,
			 config.cache.dir);
	else if (mount->state == -ESTALE)
		log_warn("the pinned snapshot of '%s' is no longer in the cache '%s'",
			 mount->prefix, config.cache.dir);
	else
		log_warn("cannot read %s of '%s' in '%s': %s%s", what, mount->prefix,
			 config.cache.dir, cs_strerror(rc), rc == -EPROTO ? "" : remedy);
}

void mount_warn_miss(const struct mount *mount, const char *path, int rc, const char *why)
{
	if (is_first_warning(mount, rc == -ESTALE ? ESTALE : EIO))
		log_warn("cannot read '%s', which is not cached: %s", path, why);
}

void mount_warn_covered(const struct mount *mount)
{
	if (is_first_warning(mount, EXDEV))
		log_warn("not serving '%s': what is mounted there is not what was filled "
			 "(mount that, or run 'larder fill' here)",
			 mount->prefix);
}

void mount_warn_absent(const struct mount *mount)
{
	if (is_first_warning(mount, ENOENT))
		log_warn("the source of '%s' is gone or not mounted: serving the cache as of the "
			 "last fill",
			 mount->prefix);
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

bool mount_has_source(const struct mount *mount)
{
	if (mount->in_place)
		return has_names(mount->prefix);
	return mount->source && cs_source_is_path(mount->source) && has_names(mount->source);
}

int mount_open_source(const struct mount *mount, const char *path, int flags)
{
	const char *below = path + mount->prefix_length;
	int root, fd;

	if (mount->in_place && strlen(path) < PATH_MAX)
		return sys_open(path, flags);
	/* In two steps, since the whole might be longer than the kernel takes. */
	root = sys_open(mount->source, O_PATH | O_DIRECTORY | O_CLOEXEC);
	if (root < 0)
		return root;
	fd = SYS(openat, root, *below ? below + 1 : ".",
		 mount->in_place ? flags : tagged_fd_flags(flags));
	/* The file takes the root's number, which was the lowest free one. */
	if (fd >= 0) {
		int rc = SYS(dup3, fd, root, flags & O_CLOEXEC);

		SYS(close, fd);
		fd = rc;
	}
	if (fd < 0)
		SYS(close, root);
	return fd;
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

static uint64_t changed_key(uint64_t name_key)
{
	return ~name_key;
}

void mount_mark_changed(struct mount *mount, uint64_t name_key)
{
	mount_mark(mount, changed_key(name_key));
}

/* False if others may go on serving what the mark was to stop. */
static bool record_mark(struct mount *mount, uint64_t key)
{
	if (mount->state == 0 || !mount->written.writable)
		return mount->state < 0;
	cs_dirty_set_mark(&mount->written, key);
	return !(mount->lost & MOUNT_MARKS);
}

void mount_mark(struct mount *mount, uint64_t key)
{
	if (!record_mark(mount, key) && !atomic_exchange(&marks_were_lost, true))
		log_warn("cannot record a write to '%s' in '%s': other processes will not see it "
			 "until the next fill",
			 mount->prefix, config.cache.dir);
}

/* Call after reading the table, since the read itself may find that it has failed. */
static bool counts_all_as_marked(const struct mount *mount)
{
	return marks_were_lost || mount->written_is_lost;
}

static bool has_mark(const struct mount *mount, uint64_t key)
{
	const struct cs_dirty_set *written = &mount->written;

	return cs_dirty_set_any(written) &&
	       (cs_dirty_set_has(written, key) ||
		(!mount->pin && cs_dirty_set_has(written, changed_key(key))));
}

bool mount_is_marked(const struct mount *mount, uint64_t key)
{
	return mount->in_place && (overmount_has(&mount->overmounts, key) || has_mark(mount, key) ||
				   counts_all_as_marked(mount));
}

uint64_t mount_mark_sequence(const struct mount *mount)
{
	uint64_t sequence = 0;

	/* Every use of an open file starts here, and polls no view. */
	sigbus_arm();
	if (!mount->in_place)
		return 0;
	if (cs_dirty_set_any(&mount->written))
		sequence = cs_dirty_set_sequence(&mount->written);
	if (counts_all_as_marked(mount))
		return UINT64_MAX;
	/* Half the range at most, so that the sum is never 0. */
	if (mount->overmounts.path_count > 0)
		sequence += (mount->overmounts.digest >> 1) + 1;
	return sequence;
}
